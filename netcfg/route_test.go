//go:build linux

package netcfg

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

var services = prefix("10.96.0.0/12")

func TestServicesAreRoutedWithoutAGateway(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	lan := n.port(0)
	state := n.up(Settings{Address: static.Address})
	service := net.IP{10, 96, 0, 1}
	_, err := netlink.RouteGet(service)
	require.ErrorIs(t, err, unix.ENETUNREACH)

	require.NoError(t, RouteServices(state, services))
	assert.Equal(t, "192.0.2.10", must(netlink.RouteGet(service))(t)[0].Src.String())

	lan.unplug()
	require.NoError(t, RouteServices(state, prefix("10.200.0.0/16")))
	assert.Equal(t, []string{"10.200.0.0/16 dev eth0"}, n.routes())

	require.NoError(t, RouteServices(State{}, services))
	assert.Empty(t, n.routes())

	assert.ErrorContains(t, RouteServices(state, prefix("10.96.0.1/12")), "is not a subnet")
	state.Iface = "gone"
	assert.ErrorContains(t, RouteServices(state, services), "routing 10.96.0.0/12 to gone")
}

func TestGatewayAnswersOnlyWhileItIsThere(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	lan := n.port(0)
	state := n.up(static)
	assert.True(t, GatewayAnswers(t.Context(), state))
	assert.False(t, GatewayAnswers(t.Context(), State{Iface: "eth0", Address: state.Address}))
	assert.False(t, GatewayAnswers(t.Context(), State{Iface: "gone", Address: state.Address, Gateway: state.Gateway}))

	require.NoError(t, netlink.NeighSet(&netlink.Neigh{
		LinkIndex: n.link("eth0").Attrs().Index, State: netlink.NUD_REACHABLE, IP: serverIP,
		HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1},
	}))
	lan.onLink(func(l netlink.Link) error {
		return netlink.AddrDel(l, &netlink.Addr{IPNet: ipNetOf(prefix("192.0.2.1/24"))})
	})
	assert.False(t, GatewayAnswers(briefly(t), state), "the kernel's cache is no answer")
}

func TestRoutesToOtherNodesPodsFollowTheNodes(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0)
	state := n.up(Settings{Address: static.Address})
	first := PodSubnet{Subnet: prefix("10.244.1.0/24"), Node: addr("192.0.2.11")}
	second := PodSubnet{Subnet: prefix("10.244.2.0/24"), Node: addr("192.0.2.12")}
	via := func(pod string) string {
		routes, err := netlink.RouteGet(net.ParseIP(pod))
		if err != nil {
			return ""
		}
		return routes[0].Gw.String()
	}
	require.NoError(t, RouteServices(state, services))
	require.NoError(t, RoutePods(t.Context(), PodRoutes{Others: []PodSubnet{first, second}}, state))
	assert.Equal(t, "192.0.2.11 192.0.2.12", via("10.244.1.5")+" "+via("10.244.2.5"))

	second.Node = addr("192.0.2.13")
	require.NoError(t, RoutePods(t.Context(), PodRoutes{Others: []PodSubnet{second}}, state))
	assert.Equal(t, " 192.0.2.13", via("10.244.1.5")+" "+via("10.244.2.5"))
	assert.Len(t, n.routes(), 2)
}

func TestAVirtualIPIsNeverASourceAndRunsOutByItself(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0)
	state, virtual := n.up(static), addr("192.0.2.5")
	addresses := func() []netlink.Addr { return must(netlink.AddrList(n.link("eth0"), netlink.FAMILY_V4))(t) }
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- HoldVirtualIP(ctx, state, virtual, time.Second) }()
	waitFor(t, "the address", func() bool { return len(addresses()) == 2 })
	assert.LessOrEqual(t, addresses()[1].ValidLft, 3)
	assert.Equal(t, "192.0.2.10", must(netlink.RouteGet(virtual.AsSlice()))(t)[0].Src.String())
	stop()
	require.NoError(t, <-ended)
	assert.Len(t, addresses(), 1)
	assert.ErrorContains(t, HoldVirtualIP(t.Context(), state, addr("198.51.100.5"), time.Second),
		"not a free address in the subnet of eth0")
}
