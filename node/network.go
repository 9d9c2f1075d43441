//go:build linux

package node

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/netcfg"
)

func (n *node) configureNetwork(ctx context.Context) error {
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
		StateDir: paths.State + "/network",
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
	n.background.Go(func() { manager.Keep(ctx) })
	return nil
}

// networkSettings takes a checked config, in which only an empty value doesn't parse.
func networkSettings(spec v1alpha1.NetworkSpec) netcfg.Settings {
	settings := netcfg.Settings{Hostname: spec.Hostname, Iface: spec.ManagementIface, SearchDomains: spec.DNSSearchDomains}
	settings.Address, _ = netip.ParsePrefix(spec.ManagementCIDR)
	settings.Gateway, _ = netip.ParseAddr(spec.ManagementGateway)
	for _, server := range spec.DNSNameservers {
		settings.Nameservers = append(settings.Nameservers, netip.MustParseAddr(server))
	}
	return settings
}

// follow updates all that depends on the management link.
func (n *node) follow(state netcfg.State) error {
	n.network.Store(&state)
	if n.release.Kubernetes == nil {
		return nil
	}
	services := n.spec().ServiceSubnet
	if cluster := n.cluster.Load(); cluster != nil {
		services = cluster.Spec.ServiceSubnet
	}
	err := netcfg.RouteServices(netip.MustParsePrefix(services), state)
	if err != nil || !state.Address.IsValid() {
		return err
	}
	return netcfg.WriteResolvConf(kubeadm.ResolvConf, podNameservers(state), state.SearchDomains)
}

// podNameservers is never empty or loopback, since CoreDNS won't run with either.
// The node's own address stands in: it refuses a query at once, or has the
// resolver that the loopback address meant.
func podNameservers(state netcfg.State) []netip.Addr {
	servers := slices.DeleteFunc(slices.Clone(state.Nameservers), netip.Addr.IsLoopback)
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
	return netcfg.PodNetwork{
		ClusterSubnet: netip.MustParsePrefix(n.cluster.Load().Spec.PodSubnet), NodeSubnet: subnet, ConfigDir: paths.CNIConfig, MTU: link.MTU,
	}.Up(ctx)
}

func (n *node) gatewayAnswers(ctx context.Context) bool {
	state := n.network.Load()
	return state != nil && netcfg.GatewayAnswers(ctx, *state)
}
