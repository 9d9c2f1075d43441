//go:build linux

package node

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/netcfg/allow"
)

func (n *node) configureLinks(ctx context.Context) error {
	n.tasks.stop(taskLinks)
	_ = n.troubles.note(taskLinks, nil)
	extras := extrasOf(n.spec().Network, n.network.Load().Iface)
	if err := extras.Apply(); err != nil {
		return err
	}
	if len(extras.Links)+len(extras.Routes)+len(extras.Management.Addresses)+extras.Management.MTU > 0 {
		n.tasks.start(ctx, taskLinks, func(ctx context.Context) {
			extras.Keep(ctx, func(err error) { _ = n.troubles.note(taskLinks, err) })
		})
	}
	return nil
}

// extrasOf takes a checked config.
func extrasOf(spec v1alpha1.NetworkSpec, management string) netcfg.Extras {
	e := netcfg.Extras{
		Management: netcfg.Link{Name: management, MTU: int(spec.ManagementMTU), Addresses: prefixes(spec.ManagementIPv6CIDR)}, StateDir: networkMemory,
	}
	for _, l := range spec.Links {
		e.Links = append(e.Links, netcfg.Link{Name: l.Name, MAC: plainMAC(l.MAC), VLAN: int(l.VLAN), MTU: int(l.MTU), Addresses: prefixes(l.Addresses...)})
	}
	if gateway, err := netip.ParseAddr(spec.ManagementIPv6Gateway); err == nil {
		e.Routes = append(e.Routes, netcfg.Route{To: netip.PrefixFrom(netip.IPv6Unspecified(), 0), Via: gateway})
	}
	for _, r := range spec.Routes {
		e.Routes = append(e.Routes, netcfg.Route{To: netip.MustParsePrefix(r.To), Via: netip.MustParseAddr(r.Via)})
	}
	return e
}

func (n *node) configureFirewall(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	if !n.spec().Network.Firewall {
		return netcfg.LowerFirewall(ctx)
	}
	return netcfg.RaiseFirewall(ctx, admitted(n.clusterSpec(), n.network.Load().Address))
}

// admitted is what the firewall lets in: the pods, the neighbours to the kubelet and etcd, and anyone to what the node serves.
func admitted(spec v1alpha1.MonoKSConfigSpec, own netip.Prefix) (rules []allow.Rule) {
	for _, pods := range prefixes(spec.PodSubnet, spec.PodSubnetIPv6) {
		rules = append(rules, allow.Rule{From: pods})
	}
	amongNodes := []allow.Rule{allow.TCP(10250)}
	if spec.ClusterRole == v1alpha1.RoleControlPlane {
		rules, amongNodes = append(rules, allow.TCP(6443)), append(amongNodes, allow.Rule{Protocol: "tcp", First: 2379, Last: 2380})
	}
	subnets := prefixes(own.String(), spec.Network.ManagementIPv6CIDR)
	for _, link := range spec.Network.Links {
		subnets = append(subnets, slices.DeleteFunc(prefixes(link.Addresses...), func(p netip.Prefix) bool { return p.Addr().String() != spec.APIServerAdvertiseAddress })...)
	}
	for _, subnet := range subnets {
		for _, rule := range amongNodes {
			rule.From = subnet.Masked()
			rules = append(rules, rule)
		}
	}
	for _, address := range []string{spec.RemoteControlAddress, spec.MetricsAddress} {
		_, port, _ := net.SplitHostPort(address)
		if number, err := strconv.ParseUint(port, 10, 16); err == nil {
			rules = append(rules, allow.TCP(uint16(number)))
		}
	}
	for _, text := range spec.Network.FirewallAllow {
		if rule, err := allow.Parse(text); err == nil {
			rules = append(rules, rule)
		}
	}
	return rules
}
