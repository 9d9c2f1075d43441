//go:build linux

package policy

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"
)

// connection is the first packet of one.
type connection struct {
	from, to netip.Addr
	protocol corev1.Protocol
	port     int32
}

// allows is the specification, written as plainly as possible. A node enforces only its own pods' policies.
func (w World) allows(c connection) bool {
	from, to := w.podAt(c.from), w.podAt(c.to)
	if c.from == c.to {
		return true
	}
	return w.sideAllows(from, networkingv1.PolicyTypeEgress, c.to, c) && w.sideAllows(to, networkingv1.PolicyTypeIngress, c.from, c)
}

func (w World) podAt(address netip.Addr) *Pod {
	for i := range w.Pods {
		if slices.Contains(w.Pods[i].Addresses, address) {
			return &w.Pods[i]
		}
	}
	return nil
}

func (w World) sideAllows(pod *Pod, kind networkingv1.PolicyType, other netip.Addr, c connection) bool {
	if pod == nil || !pod.Local {
		return true
	}
	isolated := false
	for _, policy := range w.Policies {
		spec := policy.Spec
		if policy.Namespace != pod.Namespace || !matches(&spec.PodSelector, pod.Labels) ||
			!slices.Contains(spec.PolicyTypes, kind) {
			continue
		}
		isolated = true
		for _, rule := range spec.Ingress {
			if kind == networkingv1.PolicyTypeIngress && w.hasPeer(policy, rule.From, other) && w.hasPort(rule.Ports, c) {
				return true
			}
		}
		for _, rule := range spec.Egress {
			if kind == networkingv1.PolicyTypeEgress && w.hasPeer(policy, rule.To, other) && w.hasPort(rule.Ports, c) {
				return true
			}
		}
	}
	return !isolated
}

func (w World) hasPeer(policy *networkingv1.NetworkPolicy, peers []networkingv1.NetworkPolicyPeer, address netip.Addr) bool {
	covers := func(subnet string) bool { return netip.MustParsePrefix(subnet).Contains(address) }
	pod := w.podAt(address)
	return len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		switch {
		case peer.IPBlock != nil:
			return covers(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, covers)
		case pod == nil || peer.PodSelector != nil && !matches(peer.PodSelector, pod.Labels):
			return false
		case peer.NamespaceSelector == nil:
			return pod.Namespace == policy.Namespace
		}
		return matches(peer.NamespaceSelector, w.Namespaces[pod.Namespace])
	})
}

func (w World) hasPort(ports []networkingv1.NetworkPolicyPort, c connection) bool {
	return len(ports) == 0 || slices.ContainsFunc(ports, func(port networkingv1.NetworkPolicyPort) bool {
		switch {
		case *port.Protocol != c.protocol:
			return false
		case port.Port == nil:
			return true
		case port.Port.Type == intstr.String:
			named := corev1.ContainerPort{Name: port.Port.StrVal, Protocol: c.protocol, ContainerPort: c.port}
			return w.podAt(c.to) != nil && slices.Contains(w.podAt(c.to).Ports, named)
		case port.EndPort != nil:
			return port.Port.IntVal <= c.port && c.port <= *port.EndPort
		}
		return port.Port.IntVal == c.port
	})
}

func matches(selector *metav1.LabelSelector, set labels.Set) bool {
	for key, value := range selector.MatchLabels {
		if set[key] != value {
			return false
		}
	}
	for _, rule := range selector.MatchExpressions {
		value, has := set[rule.Key]
		in := has && slices.Contains(rule.Values, value)
		if !map[metav1.LabelSelectorOperator]bool{"In": in, "NotIn": !in, "Exists": has, "DoesNotExist": !has}[rule.Operator] {
			return false
		}
	}
	return true
}

// The generators draw from few values, so that selectors and ports often match.
var (
	anyKey, anyValue = rapid.SampledFrom([]string{"app", "tier"}), rapid.SampledFrom([]string{"a", "b"})
	anyLabels        = rapid.MapOfN(anyKey, anyValue, 0, 2)
	anyNamespace     = rapid.SampledFrom([]string{"x", "y"})
	anyProtocol      = rapid.SampledFrom([]corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP})
	anyNumber        = rapid.Int32Range(80, 83)
	anyPortName      = rapid.SampledFrom([]string{"http", "admin"})

	anySelector = rapid.Custom(func(t *rapid.T) metav1.LabelSelector {
		selector := metav1.LabelSelector{MatchLabels: rapid.MapOfN(anyKey, anyValue, 0, 1).Draw(t, "labels")}
		operator := rapid.SampledFrom([]metav1.LabelSelectorOperator{"", "", "", "In", "NotIn", "Exists", "DoesNotExist"}).
			Draw(t, "operator")
		rule := metav1.LabelSelectorRequirement{Key: anyKey.Draw(t, "key"), Operator: operator}
		if operator == "In" || operator == "NotIn" {
			rule.Values = rapid.SliceOfN(anyValue, 1, 2).Draw(t, "values")
		}
		if operator != "" {
			selector.MatchExpressions = append(selector.MatchExpressions, rule)
		}
		return selector
	})

	anyPeer = rapid.Custom(func(t *rapid.T) (peer networkingv1.NetworkPolicyPeer) {
		kind := rapid.IntRange(0, 3).Draw(t, "kind")
		if kind&1 != 0 {
			peer.PodSelector = new(anySelector.Draw(t, "pods"))
		}
		if kind&2 != 0 {
			peer.NamespaceSelector = new(anySelector.Draw(t, "namespaces"))
		}
		if kind == 0 {
			peer.IPBlock = new(rapid.SampledFrom([]networkingv1.IPBlock{
				{CIDR: "0.0.0.0/0"}, {CIDR: "0.0.0.0/0", Except: []string{"10.244.0.0/16"}}, {CIDR: "198.51.100.7/24"},
				{CIDR: "10.244.0.0/16", Except: []string{"10.244.0.2/31", "10.244.1.0/24"}},
				{CIDR: "::/0", Except: []string{"fd00:1::/64"}}, {CIDR: "fd00::/64", Except: []string{"fd00::3/128"}},
			}).Draw(t, "block"))
		}
		return peer
	})

	anyPort = rapid.Custom(func(t *rapid.T) networkingv1.NetworkPolicyPort {
		port := networkingv1.NetworkPolicyPort{Protocol: new(anyProtocol.Draw(t, "protocol"))}
		switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); kind {
		case 1:
			port.Port = new(intstr.FromString(anyPortName.Draw(t, "name")))
		case 2, 3:
			if port.Port = new(intstr.FromInt32(anyNumber.Draw(t, "number"))); kind == 3 {
				port.EndPort = new(port.Port.IntVal + rapid.Int32Range(0, 2).Draw(t, "more"))
			}
		}
		return port
	})

	anyPolicy = rapid.Custom(func(t *rapid.T) *networkingv1.NetworkPolicy {
		policy := new(networkingv1.NetworkPolicy)
		policy.Namespace, policy.Spec.PodSelector = anyNamespace.Draw(t, "namespace"), anySelector.Draw(t, "selects")
		policy.Spec.PolicyTypes = rapid.SampledFrom([][]networkingv1.PolicyType{{"Ingress"}, {"Egress"}, {"Ingress", "Egress"}}).
			Draw(t, "types")
		peers, ports := rapid.SliceOfN(anyPeer, 0, 2), rapid.SliceOfN(anyPort, 0, 2)
		for range rapid.IntRange(0, 2).Draw(t, "rules") {
			policy.Spec.Ingress = append(policy.Spec.Ingress,
				networkingv1.NetworkPolicyIngressRule{From: peers.Draw(t, "from"), Ports: ports.Draw(t, "ports")})
			policy.Spec.Egress = append(policy.Spec.Egress,
				networkingv1.NetworkPolicyEgressRule{To: peers.Draw(t, "to"), Ports: ports.Draw(t, "ports")})
		}
		return policy
	})
)

// drawWorld returns three pods on this node and two on another, each with both families.
func drawWorld(t *rapid.T) World {
	w := World{
		Namespaces: map[string]labels.Set{"x": anyLabels.Draw(t, "x"), "y": anyLabels.Draw(t, "y")},
		Policies:   rapid.SliceOfN(anyPolicy, 1, 5).Draw(t, "policies"),
	}
	for i := range 5 {
		node := i / 3
		w.Pods = append(w.Pods, Pod{
			Namespace: anyNamespace.Draw(t, "namespace"), Labels: anyLabels.Draw(t, "labels"), Local: node == 0,
			Addresses: []netip.Addr{addr(fmt.Sprintf("10.244.%d.%d", node, i+2)), addr(fmt.Sprintf("fd00:%d::%d", node, i+2))},
			Ports: []corev1.ContainerPort{
				{
					Name: anyPortName.Draw(t, "name"), Protocol: anyProtocol.Draw(t, "protocol"),
					ContainerPort: anyNumber.Draw(t, "port"),
				},
			},
		})
	}
	return w
}

var addr = netip.MustParseAddr
