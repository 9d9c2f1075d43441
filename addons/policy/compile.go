//go:build linux

package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilnet "k8s.io/utils/net"

	"monok8s.io/monok8s/internal/nft"
	"monok8s.io/monok8s/netcfg"
)

// direction describes ingress or egress.
type direction struct {
	kind networkingv1.PolicyType
	// own and peer are the fields of a packet that have the isolated pod's address and the other side's.
	own, peer string
	// onBridge matches the packets that go that way.
	onBridge string
}

var (
	ingress  = direction{networkingv1.PolicyTypeIngress, "daddr", "saddr", `oifname "` + netcfg.PodBridge + `"`}
	egress   = direction{networkingv1.PolicyTypeEgress, "saddr", "daddr", `iifname "` + netcfg.PodBridge + `"`}
	families = []string{"ip", "ip6"}
)

// Compile returns the body of the nftables table for a world. It is empty if no local pod is isolated.
//
// A new connection goes from a base chain, by its pod's address, to a chain that tries each of the pod's policies and
// then drops. Egress and ingress have separate base chains, so a packet must pass both. The node's own packets pass
// neither, because they are not forwarded.
func Compile(world World) string {
	c := compiler{
		world: world, names: map[string]string{}, peerSets: map[string][]namedSet{},
		local: newIndex(world.Pods, func(p *Pod) bool { return p.Local }),
		peers: newIndex(world.Pods, func(p *Pod) bool { return !p.Gone }),
	}
	out, in := c.dispatch(egress), c.dispatch(ingress)
	if out == nil && in == nil {
		return ""
	}
	// Every pod also has a link-local address, which no policy can name.
	linkLocal := []string{egress.onBridge + " ip6 saddr fe80::/10 drop", egress.onBridge + " ip6 daddr fe80::/10 drop"}
	base := func(name, hook string, rules ...[]string) {
		c.text.WriteString(nft.Chain(name, append([]string{
			"type filter hook " + hook,
			"ct state established,related accept",
			"icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, mld-listener-report, mld2-listener-report } accept",
		}, slices.Concat(rules...)...)...))
	}
	base("egress", "forward priority -2", linkLocal, out)
	base("egress-to-node", "input priority -2", linkLocal, out)
	base("ingress", "forward priority -1", in)
	return c.text.String()
}

type compiler struct {
	world        World
	local, peers index
	text         strings.Builder
	// names has the name of each set and chain by its content, so that equal ones are written once.
	names map[string]string
	// peerSets has the sets of each peer or named port that has been looked up.
	peerSets map[string][]namedSet
}

type namedSet struct{ family, name string }

// dispatch returns the rules of a base chain.
func (c *compiler) dispatch(d direction) (rules []string) {
	jumps := map[*Pod][]string{}
	for _, policy := range c.world.Policies {
		if !slices.Contains(policy.Spec.PolicyTypes, d.kind) {
			continue
		}
		if selected := c.local.selectPods(policy.Namespace, &policy.Spec.PodSelector); selected != nil {
			jump := c.policy(policy, d)
			for _, pod := range selected {
				jumps[pod] = append(jumps[pod], jump...)
			}
		}
	}
	verdicts, selves := map[string][]string{}, map[string][]string{}
	for i := range c.world.Pods {
		pod := &c.world.Pods[i]
		if toPolicies, isolated := jumps[pod]; isolated {
			chain := c.chain(append(toPolicies, "drop"))
			for _, address := range pod.Addresses {
				family := nft.Family(address)
				verdicts[family] = append(verdicts[family], fmt.Sprintf("%s : goto %s", address, chain))
				selves[family] = append(selves[family], fmt.Sprintf("%[1]s . %[1]s", address))
			}
		}
	}
	for _, family := range families {
		if verdicts[family] != nil {
			rules = append(rules,
				// A pod can always reach itself, also through a Service.
				fmt.Sprintf("%[1]s saddr . %[1]s daddr %s accept", family, nft.Set(selves[family])),
				fmt.Sprintf("%s %s %s vmap %s", d.onBridge, family, d.own, nft.Set(verdicts[family])))
		}
	}
	return rules
}

// policy returns the jump to a policy's chain, or nothing if the policy allows nothing.
func (c *compiler) policy(policy *networkingv1.NetworkPolicy, d direction) []string {
	var rules []string
	if d == ingress {
		for _, rule := range policy.Spec.Ingress {
			rules = append(rules, c.rule(policy.Namespace, d, rule.From, rule.Ports)...)
		}
	} else {
		for _, rule := range policy.Spec.Egress {
			rules = append(rules, c.rule(policy.Namespace, d, rule.To, rule.Ports)...)
		}
	}
	if rules == nil {
		return nil
	}
	return []string{"jump " + c.chain(rules)}
}

func (c *compiler) rule(
	namespace string, d direction, peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort,
) (rules []string) {
	verdict := "accept"
	if len(ports) > 0 {
		var accepts []string
		for _, port := range ports {
			accepts = append(accepts, c.port(port)...)
		}
		if accepts == nil {
			return nil
		}
		verdict = "jump " + c.chain(accepts)
	}
	if len(peers) == 0 {
		return []string{verdict}
	}
	for _, peer := range peers {
		if peer.IPBlock != nil {
			if match, valid := matchBlock(peer.IPBlock, d.peer); valid {
				rules = append(rules, match+" "+verdict)
			}
			continue
		}
		for _, set := range c.podsOf(namespace, peer) {
			rules = append(rules, fmt.Sprintf("%s %s @%s %s", set.family, d.peer, set.name, verdict))
		}
	}
	return rules
}

// matchBlock accepts leading zeros and bits after the prefix, which a stored policy may have.
func matchBlock(block *networkingv1.IPBlock, field string) (match string, valid bool) {
	var parts []string
	for i, text := range append([]string{block.CIDR}, block.Except...) {
		_, subnet, err := utilnet.ParseCIDRSloppy(text)
		if err != nil {
			return "", false
		}
		prefix, err := netip.ParsePrefix(subnet.String())
		if err != nil {
			return "", false
		}
		start := nft.Family(prefix.Addr()) + " " + field + " "
		if i == 0 {
			parts = append(parts, start+prefix.String())
		} else if strings.HasPrefix(parts[0], start) {
			parts = append(parts, start+"!= "+prefix.String())
		}
	}
	return strings.Join(parts, " "), true
}

// port returns the rules that accept a port.
func (c *compiler) port(port networkingv1.NetworkPolicyPort) (rules []string) {
	protocol := *cmp.Or(port.Protocol, new(corev1.ProtocolTCP))
	match := "meta l4proto " + fmt.Sprint(protocolNumbers[protocol])
	switch {
	case port.Port == nil:
		return []string{match + " accept"}
	case port.Port.Type == intstr.Int && port.EndPort != nil && *port.EndPort > port.Port.IntVal:
		return []string{fmt.Sprintf("%s th dport %d-%d accept", match, port.Port.IntVal, *port.EndPort)}
	case port.Port.Type == intstr.Int:
		return []string{fmt.Sprintf("%s th dport %d accept", match, port.Port.IntVal)}
	}
	for _, set := range c.namedPort(port.Port.StrVal, protocol) {
		rules = append(rules, fmt.Sprintf("%s %s daddr . th dport @%s accept", match, set.family, set.name))
	}
	return rules
}

// protocolNumbers saves nft from looking the names up in a file that a base may lack.
var protocolNumbers = map[corev1.Protocol]int{
	corev1.ProtocolTCP: unix.IPPROTO_TCP, corev1.ProtocolUDP: unix.IPPROTO_UDP, corev1.ProtocolSCTP: unix.IPPROTO_SCTP,
}

// namedPort returns the sets of each pod's address with the number that the name has in that pod.
func (c *compiler) namedPort(name string, protocol corev1.Protocol) []namedSet {
	return c.sets(fmt.Sprint("port ", name, " ", protocol), " . inet_service", func(add func(*Pod, string)) {
		for i := range c.world.Pods {
			for _, port := range c.world.Pods[i].Ports {
				if port.Name == name && port.Protocol == protocol {
					add(&c.world.Pods[i], fmt.Sprint(" . ", port.ContainerPort))
				}
			}
		}
	})
}

// podsOf returns the sets of a peer's addresses.
func (c *compiler) podsOf(namespace string, peer networkingv1.NetworkPolicyPeer) []namedSet {
	key := fmt.Sprintf("pods %s in %s", peer.PodSelector, namespace)
	if peer.NamespaceSelector != nil {
		key = fmt.Sprintf("pods %s of %s", peer.PodSelector, peer.NamespaceSelector)
	}
	return c.sets(key, "", func(add func(*Pod, string)) {
		namespaces := []string{namespace}
		if peer.NamespaceSelector != nil {
			namespaces = nil
			matcher := matcherOf(peer.NamespaceSelector)
			for name, labelled := range c.world.Namespaces {
				if matcher.Matches(labelled) {
					namespaces = append(namespaces, name)
				}
			}
		}
		for _, name := range namespaces {
			for _, pod := range c.peers.selectPods(name, peer.PodSelector) {
				add(pod, "")
			}
		}
	})
}

// sets writes a set for each family in which fill adds addresses, unless that has been done for the key.
func (c *compiler) sets(key, moreTypes string, fill func(add func(pod *Pod, moreFields string))) []namedSet {
	if sets, known := c.peerSets[key]; known {
		return sets
	}
	elements := map[string][]string{}
	fill(func(pod *Pod, moreFields string) {
		for _, address := range pod.Addresses {
			elements[nft.Family(address)] = append(elements[nft.Family(address)], address.String()+moreFields)
		}
	})
	var sets []namedSet
	for i, family := range families {
		if elements[family] == nil {
			continue
		}
		content := fmt.Sprintf("type %s%s; elements = %s", []string{"ipv4_addr", "ipv6_addr"}[i], moreTypes,
			nft.Set(elements[family]))
		name, isNew := c.name("s", content)
		if isNew {
			fmt.Fprintf(&c.text, "\tset %s { %s }\n", name, content)
		}
		sets = append(sets, namedSet{family, name})
	}
	c.peerSets[key] = sets
	return sets
}

func (c *compiler) chain(rules []string) string {
	name, isNew := c.name("c", strings.Join(rules, "\n"))
	if isNew {
		c.text.WriteString(nft.Chain(name, rules...))
	}
	return name
}

// name uses none of the user's text, so no object can change the meaning of a rule.
func (c *compiler) name(prefix, content string) (name string, isNew bool) {
	name, known := c.names[content]
	if !known {
		name = fmt.Sprint(prefix, len(c.names))
		c.names[content] = name
	}
	return name, !known
}
