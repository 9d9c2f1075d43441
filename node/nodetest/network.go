//go:build linux

package nodetest

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/netcfg/allow"
	"monok8s.io/monok8s/node/network"
)

const ethernetMTU, jumboMTU = 1500, 9000

// Network stands in for network.Linux. It has one link, with a DHCP lease unless the config gives an address.
type Network struct {
	calls *Calls

	mu       sync.Mutex
	state    netcfg.State
	onChange func(netcfg.State) // is set while a manager keeps the link
	// mtu is the link's, if that was set. largest is the largest packet that reaches the gateway, if there is a limit.
	mtu, largest int

	listeners map[string]*listener // by address
	announced *Announcement
}

// DropPacketsOver makes the way to the gateway drop larger packets.
func (n *Network) DropPacketsOver(size int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.largest = size
}

func (n *Network) LargestPacket(context.Context, netcfg.State) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.largest >= cmp.Or(n.mtu, ethernetMTU) {
		return 0, nil
	}
	return n.largest, nil
}

// Change edits the link's state, as a DHCP server or a cable would, and tells the manager that keeps it.
func (n *Network) Change(edit func(*netcfg.State)) {
	n.mu.Lock()
	edit(&n.state)
	state, onChange := n.state, n.onChange
	n.mu.Unlock()
	if onChange != nil {
		onChange(state)
	}
}

// Lease gives the link another address, such as 192.0.2.20/24.
func (n *Network) Lease(address string) {
	n.Change(func(state *netcfg.State) { state.Address = netip.MustParsePrefix(address) })
}

// Rename has the DHCP server give another host name.
func (n *Network) Rename(hostname string) {
	n.Change(func(state *netcfg.State) { state.Hostname = hostname })
}

func (n *Network) current() netcfg.State {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.state
}

func (n *Network) setOnChange(onChange func(netcfg.State)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.onChange = onChange
}

type link struct {
	*Network
	manager *netcfg.Manager
}

func (l link) Up(context.Context) (netcfg.State, error) {
	if err := l.calls.record("link up"); err != nil {
		return netcfg.State{}, err
	}
	l.Change(func(state *netcfg.State) {
		state.Hostname = cmp.Or(l.manager.Settings.Hostname, state.Hostname)
		state.Address = cmp.Or(l.manager.Settings.Address, state.Address)
	})
	return l.current(), nil
}

func (l link) Keep(ctx context.Context) {
	l.setOnChange(l.manager.OnChange)
	<-ctx.Done()
	l.setOnChange(nil)
}

func (n *Network) Manage(manager *netcfg.Manager) network.Link { return link{n, manager} }

func (n *Network) Observe(netcfg.Settings) (netcfg.State, error) {
	return n.current(), n.calls.record("observe")
}

func (n *Network) Addresses() ([]net.Addr, error) {
	own := n.current().Address
	return []net.Addr{&net.IPNet{IP: own.Addr().AsSlice(), Mask: net.CIDRMask(own.Bits(), 32)}}, nil
}

func (n *Network) RouteServices(state netcfg.State, subnets ...netip.Prefix) error {
	return n.calls.record("route services %v from %s", subnets, state.Address)
}

func (n *Network) GatewayAnswers(context.Context, netcfg.State) bool {
	return n.calls.record("ask gateway") == nil
}

func (n *Network) EnableForwarding() error { return n.calls.record("forward IPv4") }

func (n *Network) EnableForwarding6(netcfg.State) error { return n.calls.record("forward IPv6") }

func (n *Network) ApplyExtras(extras netcfg.Extras) error {
	if extras.Management.MTU > jumboMTU {
		return netcfg.MTUError{Link: "eth0", MTU: extras.Management.MTU, Cause: syscall.EINVAL}
	}
	n.mu.Lock()
	n.mtu = extras.Management.MTU
	n.mu.Unlock()
	return n.calls.record("links %v routes %v", extras.Links, extras.Routes)
}

func (n *Network) KeepExtras(ctx context.Context, extras netcfg.Extras, report func(error)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(30 * time.Second):
			report(n.ApplyExtras(extras))
		}
	}
}

func (n *Network) RaiseFirewall(_ context.Context, rules []allow.Rule) error {
	return n.calls.record("firewall up %v", rules)
}

func (n *Network) LowerFirewall(context.Context) error { return n.calls.record("firewall down") }

func (n *Network) MTU(string) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return cmp.Or(n.mtu, ethernetMTU), nil
}

func (n *Network) StartPodNetwork(_ context.Context, pods netcfg.PodNetwork) error {
	return n.calls.record("pod network %s mtu %d", pods.NodeSubnet, pods.MTU)
}

func (n *Network) RoutePods(_ context.Context, routes netcfg.PodRoutes, _ netcfg.State) error {
	return n.calls.record("route pods %v", routes.Others)
}

func (n *Network) HoldVirtualIP(ctx context.Context, _ netcfg.State, address netip.Addr, _ time.Duration) error {
	if err := n.calls.record("hold %s", address); err != nil {
		return err
	}
	<-ctx.Done()
	return n.calls.record("release %s", address)
}

// Dial finds nobody.
func (n *Network) Dial(_ context.Context, _, address string) (net.Conn, error) {
	return nil, cmp.Or(n.calls.record("dial %s", address), net.ErrClosed)
}
