//go:build linux

package netcfg

import (
	"net"
	"testing"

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

	require.NoError(t, RouteServices(services, state))
	assert.Equal(t, "192.0.2.10", must(netlink.RouteGet(service))(t)[0].Src.String())

	lan.unplug()
	require.NoError(t, RouteServices(prefix("10.200.0.0/16"), state))
	assert.Equal(t, []string{"10.200.0.0/16 dev eth0"}, n.routes())

	require.NoError(t, RouteServices(services, State{}))
	assert.Empty(t, n.routes())

	assert.ErrorContains(t, RouteServices(prefix("10.96.0.1/12"), state), "not an IPv4 subnet")
	state.Iface = "gone"
	assert.ErrorContains(t, RouteServices(services, state), "routing 10.96.0.0/12 to gone")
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
		LinkIndex: n.link("eth0").Attrs().Index, State: netlink.NUD_REACHABLE, IP: serverIP, HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1},
	}))
	lan.onLink(func(l netlink.Link) error {
		return netlink.AddrDel(l, &netlink.Addr{IPNet: ipNetOf(prefix("192.0.2.1/24"))})
	})
	assert.False(t, GatewayAnswers(briefly(t), state), "the kernel's cache is no answer")
}
