//go:build linux

package netcfg

import (
	"net"
	"net/netip"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
)

func TestRenewalExtendsTheAddressInPlace(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	dhcp := n.port(0).serveDHCP(hasty)
	changes, stop := n.keep(Settings{})
	removals, memory := n.removals(), inodes(t, n.state)
	dhcp.set(office.with(func(p *policy) { p.seconds = 86400 }))

	waitFor(t, "a longer lifetime", func() bool { return n.addrs("eth0")[0].ValidLft > 80000 })
	stop()
	assert.NotEmpty(t, dhcp.heard(renewing))
	assert.Empty(t, dhcp.heard(rebinding))
	assert.Zero(t, removals(), "neither a renewal nor the end of Keep takes anything away")
	assert.Empty(t, changes)
	assert.Equal(t, memory, inodes(t, n.state), "a renewal spares the flash")
}

func TestRenewalBringsANewRouterAndNameserver(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	dhcp := n.port(0).serveDHCP(hasty)
	n.up(Settings{})
	changes, _ := n.keep(Settings{}) // The next agent renews its predecessor's lease.
	dhcp.set(office.with(func(p *policy) {
		p.options = []dhcpv4.Option{dhcpv4.OptRouter(net.IP{192, 0, 2, 2}), dhcpv4.OptDNS(net.IP{192, 0, 2, 54})}
	}))

	state := n.await(changes, func(s State) bool { return s.Gateway == addr("192.0.2.2") })
	assert.Equal(t, []netip.Addr{addr("192.0.2.54")}, state.Nameservers)
	assert.Equal(t, []string{"0.0.0.0/0 via 192.0.2.2 dev eth0"}, n.routes())
	assert.Contains(t, n.file("resolv.conf"), "nameserver 192.0.2.54\n")
	assert.NotContains(t, n.file("resolv.conf"), "192.0.2.53")
}

func TestUnansweredRenewalIsBroadcast(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	dhcp := n.port(0).serveDHCP(hasty.with(func(p *policy) {
		p.options = []dhcpv4.Option{seconds(dhcpv4.OptionRenewTimeValue, 1), seconds(dhcpv4.OptionRebindingTimeValue, 2)}
		p.ignore = []string{renewing}
	}))
	changes, _ := n.keep(Settings{})
	dhcp.set(office.with(func(p *policy) { p.ignore = []string{renewing} }))

	state := n.await(changes, func(State) bool { return true })
	assert.Equal(t, prefix("192.0.2.50/24"), state.Address)
	assert.Equal(t, addr("192.0.2.1"), state.Gateway)
	assert.NotEmpty(t, dhcp.heard(rebinding))
}

func TestRefusedLeaseIsGivenUpForANewOne(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	dhcp := n.port(0).serveDHCP(hasty)
	changes, _ := n.keep(Settings{})
	dhcp.set(office.with(func(p *policy) { p.address = "192.0.2.60" }))

	n.await(changes, noAddress)
	n.await(changes, hasAddress("192.0.2.60/24"))
	assert.Equal(t, []string{"192.0.2.60/24"}, n.addresses("eth0"))
	assert.Equal(t, []string{defaultRoute}, n.routes())
	assert.Contains(t, n.file("hosts"), "192.0.2.60 shelf-3")
	assert.NotContains(t, n.file("hosts"), "192.0.2.50")
}

func TestExpiredLeaseLosesItsAddressUntilTheServerIsBack(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	dhcp := n.port(0).serveDHCP(office.with(func(p *policy) { p.seconds, p.ignore = 2, []string{renewing, rebinding} }))
	changes, _ := n.keep(Settings{})
	dhcp.set(policy{ignore: []string{discovering, selecting, renewing, rebinding}})

	assert.Equal(t, "shelf-3", n.await(changes, noAddress).Hostname)
	assert.Empty(t, n.addresses("eth0"))
	assert.Empty(t, n.routes())

	dhcp.set(office)
	n.await(changes, hasAddress("192.0.2.50/24"))
	assert.Equal(t, []string{defaultRoute}, n.routes())
}

func TestPulledCableKeepsTheAddressUntilAnotherNetworkRefusesIt(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	lan := n.port(0)
	dhcp := lan.serveDHCP(office)
	changes, _ := n.keep(Settings{})

	lan.unplug()
	n.await(changes, func(s State) bool { return s.NoCarrier })
	assert.Equal(t, []string{"192.0.2.50/24"}, n.addresses("eth0"))

	dhcp.set(office.with(func(p *policy) { p.address = "192.0.2.60" }))
	lan.plug()
	assert.False(t, n.await(changes, hasAddress("192.0.2.60/24")).NoCarrier)
	assert.Equal(t, []string{"192.0.2.60/24"}, n.addresses("eth0"))
}

func TestLinkSetDownComesBackWithItsRoutes(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	lan := n.port(0)
	changes, _ := n.keep(static)
	// Once Keep has reported something, it is known to be watching.
	lan.unplug()
	n.await(changes, func(s State) bool { return s.NoCarrier })
	lan.plug()
	n.await(changes, func(s State) bool { return !s.NoCarrier })

	require.NoError(t, netlink.LinkSetDown(n.link("eth0")))
	n.await(changes, func(s State) bool { return !s.NoCarrier && len(n.routes()) > 0 })
	assert.Equal(t, []string{defaultRoute}, n.routes())
}

func TestReloadedDriverGetsTheAddressAgain(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0)
	changes, _ := n.keep(static)

	require.NoError(t, netlink.LinkDel(n.link("eth0")))
	n.await(changes, func(s State) bool { return s.NoCarrier })
	n.port(0)
	n.await(changes, func(s State) bool { return !s.NoCarrier })
	assert.Equal(t, []string{"192.0.2.10/24"}, n.addresses("eth0"))
	assert.Equal(t, []string{defaultRoute}, n.routes())
}

func TestKeepBeforeUpDoesNothing(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0)
	n.agent(static).Keep(t.Context())
	assert.Empty(t, n.addresses("eth0"))
}
