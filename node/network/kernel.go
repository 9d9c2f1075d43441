//go:build linux

// Package network keeps the node's network as its config says: the management link, further links and routes, the
// firewall, and the built-in pod network. It decides what is needed and when; package netcfg does it.
package network

import (
	"context"
	"net"
	"net/netip"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/netcfg/allow"
)

// Cluster gives the config, completed with the cluster's own settings once those are known.
type Cluster interface {
	Spec() v1alpha1.MonoKSConfigSpec
}

// Link is a management link that the agent sets up itself.
type Link interface {
	Up(context.Context) (netcfg.State, error)
	// Keep renews the lease and restores the link until the context ends.
	Keep(context.Context)
}

// Linux is the machine's own network stack. Each method does what the netcfg function of that name does.
type Linux struct{}

// Manage returns the manager itself, which is a Link.
func (Linux) Manage(manager *netcfg.Manager) Link { return manager }

// Observe reads the settings of a link that another program manages.
func (Linux) Observe(settings netcfg.Settings) (netcfg.State, error) {
	return netcfg.Observe(settings, "/etc")
}

// Addresses lists the addresses of every link.
func (Linux) Addresses() ([]net.Addr, error) { return net.InterfaceAddrs() }

// RouteServices makes the subnets of Services reachable without a default route.
func (Linux) RouteServices(state netcfg.State, subnets ...netip.Prefix) error {
	return netcfg.RouteServices(state, subnets...)
}

// GatewayAnswers asks the gateway by ARP.
func (Linux) GatewayAnswers(ctx context.Context, state netcfg.State) bool {
	return netcfg.GatewayAnswers(ctx, state)
}

// LargestPacket pings the gateway.
func (Linux) LargestPacket(ctx context.Context, state netcfg.State) (int, error) {
	return netcfg.LargestPacket(ctx, state)
}

// EnableForwarding turns on IPv4 forwarding.
func (Linux) EnableForwarding() error { return netcfg.EnableForwarding() }

// EnableForwarding6 turns on IPv6 forwarding.
func (Linux) EnableForwarding6(state netcfg.State) error { return netcfg.EnableForwarding6(state) }

// ApplyExtras sets up further links and routes.
func (Linux) ApplyExtras(extras netcfg.Extras) error { return extras.Apply() }

// KeepExtras restores further links and routes until ctx ends.
func (Linux) KeepExtras(ctx context.Context, extras netcfg.Extras, report func(error)) {
	extras.Keep(ctx, report)
}

// RaiseFirewall drops all that the rules don't allow.
func (Linux) RaiseFirewall(ctx context.Context, rules []allow.Rule) error {
	return netcfg.RaiseFirewall(ctx, rules)
}

// LowerFirewall removes the firewall.
func (Linux) LowerFirewall(ctx context.Context) error { return netcfg.LowerFirewall(ctx) }

// MTU returns a link's MTU.
func (Linux) MTU(name string) (int, error) {
	link, err := net.InterfaceByName(name)
	if err != nil {
		return 0, err
	}
	return link.MTU, nil
}

// StartPodNetwork writes the CNI config and the NAT rules.
func (Linux) StartPodNetwork(ctx context.Context, pods netcfg.PodNetwork) error { return pods.Up(ctx) }

// RoutePods replaces the routes to other nodes' pods.
func (Linux) RoutePods(ctx context.Context, routes netcfg.PodRoutes, state netcfg.State) error {
	return netcfg.RoutePods(ctx, routes, state)
}

// HoldVirtualIP keeps an address on the management link until ctx ends.
func (Linux) HoldVirtualIP(ctx context.Context, state netcfg.State, address netip.Addr, every time.Duration) error {
	return netcfg.HoldVirtualIP(ctx, state, address, every)
}
