//go:build linux

package network

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/netcfg/allow"
	"monok8s.io/monok8s/upgrade/share"
)

// The functions here take a checked config, in which only an empty value doesn't parse.

func linkSettings(spec v1alpha1.NetworkSpec) netcfg.Settings {
	settings := netcfg.Settings{
		Hostname: spec.Hostname, Iface: spec.ManagementIface, MAC: kernelMAC(spec.ManagementMAC),
		VLAN: int(spec.ManagementVLAN), SearchDomains: spec.DNSSearchDomains,
	}
	settings.Address, _ = netip.ParsePrefix(spec.ManagementCIDR)
	settings.Gateway, _ = netip.ParseAddr(spec.ManagementGateway)
	for _, server := range spec.DNSNameservers {
		settings.Nameservers = append(settings.Nameservers, netip.MustParseAddr(server))
	}
	for _, l := range spec.Links {
		if l.VLAN == 0 {
			settings.Taken = append(settings.Taken, cmp.Or(l.Name, kernelMAC(l.MAC)))
		}
	}
	return settings
}

func extraSettings(spec v1alpha1.NetworkSpec, management string) netcfg.Extras {
	extras := netcfg.Extras{Management: netcfg.Link{
		Name: management, MTU: int(spec.ManagementMTU), Addresses: prefixes(spec.ManagementIPv6CIDR),
	}}
	for _, l := range spec.Links {
		extras.Links = append(extras.Links, netcfg.Link{
			Name: l.Name, MAC: kernelMAC(l.MAC), VLAN: int(l.VLAN), MTU: int(l.MTU), Addresses: prefixes(l.Addresses...),
		})
	}
	if gateway, err := netip.ParseAddr(spec.ManagementIPv6Gateway); err == nil {
		extras.Routes = append(extras.Routes, netcfg.Route{To: netip.PrefixFrom(netip.IPv6Unspecified(), 0), Via: gateway})
	}
	extras.Routes = append(extras.Routes, staticRoutes(spec)...)
	return extras
}

func staticRoutes(spec v1alpha1.NetworkSpec) (routes []netcfg.Route) {
	for _, r := range spec.Routes {
		routes = append(routes, netcfg.Route{To: netip.MustParsePrefix(r.To), Via: netip.MustParseAddr(r.Via)})
	}
	return routes
}

// firewallRules lets in the pods, the node's neighbours to the kubelet, etcd and its releases, and anyone to what the
// node serves.
func firewallRules(spec v1alpha1.MonoKSConfigSpec, own netip.Prefix) (rules []allow.Rule) {
	for _, pods := range prefixes(spec.PodSubnet, spec.PodSubnetIPv6) {
		rules = append(rules, allow.Rule{From: pods})
	}
	amongNodes := []allow.Rule{allow.TCP(10250), allow.TCP(share.Port)}
	if spec.ClusterRole == v1alpha1.RoleControlPlane {
		rules = append(rules, allow.TCP(6443))
		amongNodes = append(amongNodes, allow.Rule{Protocol: "tcp", First: 2379, Last: 2380})
	}
	subnets := prefixes(own.String(), spec.Network.ManagementIPv6CIDR)
	for _, link := range spec.Network.Links {
		for _, address := range prefixes(link.Addresses...) {
			if address.Addr().String() == spec.APIServerAdvertiseAddress {
				subnets = append(subnets, address)
			}
		}
	}
	for _, subnet := range subnets {
		for _, rule := range amongNodes {
			rule.From = subnet.Masked()
			rules = append(rules, rule)
		}
	}
	for _, port := range config.ListenPorts(spec) {
		rules = append(rules, allow.TCP(port))
	}
	for _, text := range spec.Network.FirewallAllow {
		if rule, err := allow.Parse(text); err == nil {
			rules = append(rules, rule)
		}
	}
	return rules
}

// podNameservers is never empty or loopback, since CoreDNS won't run with either. The node's own address stands in:
// it refuses a query at once, or it has the resolver that the loopback address meant.
func podNameservers(state netcfg.State, dualStack bool) []netip.Addr {
	unusable := func(a netip.Addr) bool { return a.IsLoopback() || a.Is6() && !dualStack }
	if servers := slices.DeleteFunc(slices.Clone(state.Nameservers), unusable); len(servers) > 0 {
		return servers
	}
	return []netip.Addr{state.Address.Addr()}
}

// kernelMAC spells a MAC address as the kernel does.
func kernelMAC(text string) string { return strings.ReplaceAll(strings.ToLower(text), "-", ":") }

// prefixes parses subnets, and leaves out those that aren't set.
func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			parsed = append(parsed, prefix)
		}
	}
	return parsed
}
