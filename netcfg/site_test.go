//go:build linux

package netcfg

import (
	"net"
	"slices"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
)

// classless is option 121, from pairs of a subnet and its router.
func classless(pairs ...string) dhcpv4.Option {
	var routes []*dhcpv4.Route
	for pair := range slices.Chunk(pairs, 2) {
		routes = append(routes, &dhcpv4.Route{Dest: ipNetOf(prefix(pair[0])), Router: net.ParseIP(pair[1])})
	}
	return dhcpv4.OptClasslessStaticRoute(routes...)
}

func mtuOption(mtu int) dhcpv4.Option {
	return dhcpv4.OptGeneric(dhcpv4.OptionInterfaceMTU, []byte{byte(mtu >> 8), byte(mtu)})
}

func TestRoutesAndMTUFollowTheLease(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	offering := func(options ...dhcpv4.Option) policy {
		return hasty.with(func(p *policy) { p.options = slices.Concat(p.options, options) })
	}
	dhcp := n.port(0).serveDHCP(offering(mtuOption(1400), classless(
		"0.0.0.0/0", "192.0.2.2", "10.50.0.0/16", "192.0.2.3", "10.50.0.0/16", "192.0.2.4",
		"198.51.100.0/24", "0.0.0.0", "203.0.113.0/24", "192.0.2.255")))
	changes, _ := n.keep(Settings{})
	assert.ElementsMatch(t, []string{
		"0.0.0.0/0 via 192.0.2.2 dev eth0", "10.50.0.0/16 via 192.0.2.3 dev eth0", "198.51.100.0/24 dev eth0",
	}, n.routes())
	assert.Equal(t, 1400, n.up(Settings{}).MTU, "a restarted agent still has it")
	asked := dhcp.heard(discovering)[0]
	assert.True(t, asked.IsOptionRequested(dhcpv4.OptionClasslessStaticRoute))
	assert.True(t, asked.IsOptionRequested(dhcpv4.OptionInterfaceMTU))

	dhcp.set(offering(mtuOption(576), classless("10.60.0.0/16", "192.0.2.3")))
	n.await(changes, func(s State) bool { return s.MTU == 0 })
	assert.ElementsMatch(t, []string{defaultRoute, "10.60.0.0/16 via 192.0.2.3 dev eth0"}, n.routes())
}

func TestAPathThatDropsLargePacketsIsFound(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	lan := n.port(0)
	state := n.up(static)
	assert.Zero(t, must(LargestPacket(t.Context(), state))(t))

	lan.onLink(func(l netlink.Link) error { return netlink.LinkSetMTU(l, 1400) })
	assert.Equal(t, 1400, must(LargestPacket(t.Context(), state))(t))

	require.NoError(t, Extras{Management: Link{Name: "eth0", MTU: 1400}}.Apply())
	assert.Zero(t, must(LargestPacket(t.Context(), state))(t))
	assert.ErrorAs(t, Extras{Management: Link{Name: "eth0", MTU: 1 << 20}}.Apply(), new(MTUError))
}

func TestAHostOfTheSiteInTheServiceSubnetIsReachedThroughItsRouter(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0)
	require.NoError(t, RouteServices(n.up(Settings{Address: static.Address}), services))
	require.NoError(t, RouteServices(n.up(static), services))
	assert.Equal(t, "192.0.2.1", must(netlink.RouteGet(net.IP{10, 100, 1, 1}))(t)[0].Gw.String())

	state := n.up(Settings{Address: static.Address})
	state.Routes = []Route{{To: prefix("10.0.0.0/8"), Via: addr("192.0.2.1")}}
	require.NoError(t, RouteServices(state, services))
	assert.Empty(t, n.routes())
}

// emptyCage adds a port that has a carrier, and nothing behind it.
func (n node) emptyCage(number int) peer {
	cage := n.port(number)
	cage.onLink(func(l netlink.Link) error {
		return netlink.AddrDel(l, &netlink.Addr{IPNet: ipNetOf(prefix("192.0.2.1/24"))})
	})
	return cage
}

func TestAStaticAddressLeavesAPortWithNothingBehindIt(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	cage := n.emptyCage(0)
	lan := n.port(1)
	lan.unplug()
	assert.Equal(t, "eth0", n.up(static).Iface)

	n.reboot()
	cage.unplug()
	assert.True(t, n.up(static).NoCarrier, "a node that has booted once needs no cable")
	cage.plug()

	n.reboot()
	changes, stop := n.keep(static)
	lan.plug()
	n.await(changes, func(s State) bool { return s.Iface == "eth1" })
	stop()
	assert.Empty(t, n.addresses("eth0"))

	n.reboot()
	lan.unplug()
	assert.Equal(t, "eth1", n.up(static).Iface, "it has answered, so it is remembered")
}

func TestDHCPTriesEachPortInTurn(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.emptyCage(0)
	n.port(1).serveDHCP(office)
	n.port(2).serveDHCP(office)
	uplink := Settings{Taken: []string{"eth1"}}
	_, err := n.agent(uplink).Up(briefly(t))
	require.ErrorContains(t, err, "no DHCP answer on eth0")
	assert.Equal(t, "eth2", n.up(uplink).Iface)
}
