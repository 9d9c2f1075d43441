//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/netcfg"
)

const networkMemory = paths.State + "/network"

const taskNetwork, taskLinks = "network", "links and routes"

func (n *node) configureNetwork(ctx context.Context) error {
	n.tasks.stop(taskNetwork)
	bringUp := n.manageNetwork
	if n.hosted() && n.spec().Network.ManagementCIDR == "" {
		bringUp = n.followHostNetwork
	}
	if err := bringUp(ctx); err != nil {
		return err
	}
	state := n.network.Load()
	n.say("      %s has %s", state.Iface, state.Address)
	return nil
}

func (n *node) manageNetwork(ctx context.Context) error {
	manager := &netcfg.Manager{
		Settings: networkSettings(n.spec().Network),
		StateDir: networkMemory,
		OnChange: func(state netcfg.State) {
			if err := n.follow(state); err != nil {
				slog.Error("following a change of the network", "cause", err)
			}
		},
	}
	state, err := manager.Up(ctx)
	if err != nil {
		return err
	}
	if err := n.follow(state); err != nil {
		return err
	}
	n.tasks.start(ctx, taskNetwork, manager.Keep)
	return nil
}

// networkSettings takes a checked config, in which only an empty value doesn't parse.
func networkSettings(spec v1alpha1.NetworkSpec) netcfg.Settings {
	settings := netcfg.Settings{Hostname: spec.Hostname, Iface: spec.ManagementIface, MAC: plainMAC(spec.ManagementMAC), VLAN: int(spec.ManagementVLAN), SearchDomains: spec.DNSSearchDomains}
	settings.Address, _ = netip.ParsePrefix(spec.ManagementCIDR)
	settings.Gateway, _ = netip.ParseAddr(spec.ManagementGateway)
	for _, server := range spec.DNSNameservers {
		settings.Nameservers = append(settings.Nameservers, netip.MustParseAddr(server))
	}
	return settings
}

// plainMAC spells one as the kernel does.
func plainMAC(text string) string { return strings.ReplaceAll(strings.ToLower(text), "-", ":") }

// prefixes parses a checked config's, and leaves out those that aren't set.
func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			parsed = append(parsed, prefix)
		}
	}
	return parsed
}

// clusterSpec is the config with the cluster's own settings, once those are known.
func (n *node) clusterSpec() v1alpha1.MonoKSConfigSpec {
	if cluster := n.cluster.Load(); cluster != nil {
		return cluster.Spec
	}
	return n.spec()
}

// follow updates all that depends on the management link.
func (n *node) follow(state netcfg.State) error {
	if old := n.network.Swap(&state); old != nil && state.Address.IsValid() && (old.Iface != state.Iface || old.Address != state.Address) {
		n.sequence.again(stepLinks, stepFirewall, stepIdentity)
	}
	if n.release.Kubernetes == nil {
		return nil
	}
	spec := n.clusterSpec()
	err := netcfg.RouteServices(state, prefixes(spec.ServiceSubnet, spec.ServiceSubnetIPv6)...)
	if err != nil || !state.Address.IsValid() {
		return err
	}
	return netcfg.WriteResolvConf(kubeadm.ResolvConf, podNameservers(state, spec.PodSubnetIPv6 != ""), state.SearchDomains)
}

// podNameservers is never empty or loopback, since CoreDNS won't run with either.
// The node's own address stands in: it refuses a query at once, or has the
// resolver that the loopback address meant.
func podNameservers(state netcfg.State, dualStack bool) []netip.Addr {
	servers := slices.DeleteFunc(slices.Clone(state.Nameservers), func(a netip.Addr) bool { return a.IsLoopback() || a.Is6() && !dualStack })
	if len(servers) == 0 {
		return []netip.Addr{state.Address.Addr()}
	}
	return servers
}

func (n *node) configurePodNetwork(ctx context.Context) error {
	if n.spec().CNIPlugin == v1alpha1.CNINone {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	node, err := n.own.Nodes().Get(ctx, n.name(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	subnet, err := netip.ParsePrefix(node.Spec.PodCIDR)
	if err != nil {
		return errors.New("kube-controller-manager has not given the node its pod subnet")
	}
	link, err := net.InterfaceByName(n.network.Load().Iface)
	if err != nil {
		return err
	}
	spec := n.clusterSpec()
	pods := netcfg.PodNetwork{
		ClusterSubnet: netip.MustParsePrefix(spec.PodSubnet), NodeSubnet: subnet, ConfigDir: paths.CNIConfig, MTU: cmp.Or(int(spec.Network.ManagementMTU), link.MTU),
	}
	if own := prefixes(node.Spec.PodCIDRs...); spec.PodSubnetIPv6 != "" {
		pods.ClusterSubnet6, pods.NodeSubnet6 = netip.MustParsePrefix(spec.PodSubnetIPv6), own[len(own)-1]
	}
	return pods.Up(ctx)
}

func (n *node) gatewayAnswers(ctx context.Context) bool {
	state := n.network.Load()
	return state != nil && netcfg.GatewayAnswers(ctx, *state)
}
