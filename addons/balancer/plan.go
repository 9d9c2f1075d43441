package balancer

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/nft"
	"monok8s.io/monok8s/netcfg/allow"
)

// HeartbeatPort is the UDP port on which the nodes of a subnet agree who holds the addresses of the pool.
const HeartbeatPort = 10282

// Plan is what one node must do for the load balancers.
type Plan struct {
	// Own is the node's IPv4 address, and Peers are those of the other nodes in its subnet.
	Own   netip.Addr
	Peers []netip.Addr
	// Ranks has each address of the pool that is in use and in the node's subnet.
	Ranks map[netip.Addr]Rank
	// Firewall is what the node's firewall must let in.
	Firewall []allow.Rule
	// InUse is true if the cluster has a Service for this package.
	InUse bool
}

// PlanFor returns the plan of a node, whose management link has some subnets.
func (c Cluster) PlanFor(name string, subnets []netip.Prefix) (plan Plan) {
	i := slices.IndexFunc(c.Nodes, func(node *corev1.Node) bool { return node.Name == name })
	if i < 0 {
		return plan
	}
	self, onLink := c.Nodes[i], func(address netip.Addr) bool {
		return slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(address) })
	}
	plan.Own, plan.Ranks = kube.AddressIn(self, true), map[netip.Addr]Rank{}
	plan.InUse = c.Waiting(false) != nil
	for _, service := range c.served() {
		for _, address := range addressesOf(service) {
			if c.usesPool(service) && c.Pool.Contains(address) && onLink(address) {
				plan.Ranks[address] = c.rank(service, self)
			}
		}
		plan.Firewall = append(plan.Firewall, c.hostNetworkRules(service, self)...)
	}
	for _, node := range c.Nodes {
		// The cluster may know a node by the address of another link.
		report, _ := reportOf(node)
		address := kube.AddressIn(node, true)
		isNear := onLink(address) || slices.ContainsFunc(report.Subnets, func(s netip.Prefix) bool { return onLink(s.Addr()) })
		if node != self && address.IsValid() && isNear && len(c.Pool) > 0 {
			plan.Peers = append(plan.Peers, address)
			plan.Firewall = append(plan.Firewall, allow.Port("udp", HeartbeatPort, netip.PrefixFrom(address, address.BitLen())))
		}
	}
	return plan
}

// hostNetworkRules are for a Service's pods that have the node's address. Traffic to any other pod is forwarded, and
// doesn't meet the firewall. What another node forwards comes from that node's address.
func (c Cluster) hostNetworkRules(service *corev1.Service, self *corev1.Node) (rules []allow.Rule) {
	var sources []netip.Prefix
	for _, text := range service.Spec.LoadBalancerSourceRanges {
		if source, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			sources = append(sources, source.Masked())
		}
	}
	for _, node := range c.Nodes {
		for _, address := range []netip.Addr{kube.AddressIn(node, true), kube.AddressIn(node, false)} {
			if address.IsValid() {
				sources = append(sources, netip.PrefixFrom(address, address.BitLen()))
			}
		}
	}
	if len(service.Spec.LoadBalancerSourceRanges) == 0 {
		sources = []netip.Prefix{{}}
	}
	for _, e := range c.endpointsOn(service, self.Name) {
		if !e.isOnHostNetwork(self) {
			continue
		}
		for _, port := range e.ports {
			for _, source := range sources {
				rules = append(rules, allow.Port(strings.ToLower(string(port.Protocol)), uint16(port.Number), source))
			}
		}
	}
	return rules
}

// Table is the nftables table that Rules are for.
const Table = "monok8s-pool"

// Rules keep the node's own programs from answering at the pool's addresses. kube-proxy has given a Service's packets
// another address by then.
func (p Plan) Rules() string {
	lines := []string{"type filter hook input priority -1"}
	for _, address := range slices.SortedFunc(maps.Keys(p.Ranks), netip.Addr.Compare) {
		lines = append(lines, fmt.Sprintf("%s daddr %s meta l4proto { 6, 17, 132 } drop", nft.Family(address), address))
	}
	if len(p.Ranks) == 0 {
		return ""
	}
	return nft.Chain("input", lines...)
}

// unreachable returns a line for each address of the pool that no node can hold, because it is in no node's subnet.
func (c Cluster) unreachable() (lines []string) {
	for _, service := range c.served() {
		for _, address := range addressesOf(service) {
			canHold := func(node *corev1.Node) bool {
				report, known := reportOf(node)
				return !known || slices.ContainsFunc(report.Subnets,
					func(subnet netip.Prefix) bool { return subnet.Contains(address) })
			}
			if c.usesPool(service) && !slices.ContainsFunc(c.Nodes, canHold) {
				lines = append(lines, fmt.Sprintf("the address %s of the Service %s/%s is in no node's subnet",
					address, service.Namespace, service.Name))
			}
		}
	}
	return lines
}
