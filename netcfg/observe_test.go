//go:build linux

package netcfg

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func TestANetworkThatTheSystemKeepsIsOnlyLookedAt(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0)
	n.port(1)
	_, err := Observe(Settings{}, n.etc)
	assert.ErrorContains(t, err, "no IPv4 address")
	assert.False(t, n.isUp("eth0"))

	for name, address := range map[string]string{"eth0": "198.51.100.7/24", "eth1": "192.0.2.10/24"} {
		require.NoError(t, netlink.LinkSetUp(n.link(name)))
		require.NoError(t, netlink.AddrAdd(n.link(name), &netlink.Addr{IPNet: ipNetOf(prefix(address))}))
	}
	assert.Equal(t, "eth0", must(Observe(Settings{}, n.etc))(t).Iface, "with no default route")

	const resolver = "# theirs\nsearch example.com\nnameserver 2001:db8::1\nnameserver 192.0.2.53 # near\noptions ndots:2\n"
	require.NoError(t, os.WriteFile(filepath.Join(n.etc, "resolv.conf"), []byte(resolver), 0o644))
	require.NoError(t, netlink.RouteAdd(&netlink.Route{Gw: addr("192.0.2.1").AsSlice()}))
	require.NoError(t, unix.Sethostname([]byte("alpine")))
	state := must(Observe(Settings{}, n.etc))(t)
	state.NoCarrier = false
	assert.Equal(t, State{
		Hostname: "alpine", Iface: "eth1", MAC: "02:00:00:ab:cd:01", Address: prefix("192.0.2.10/24"),
		Gateway:     addr("192.0.2.1"),
		Nameservers: []netip.Addr{addr("192.0.2.53")}, SearchDomains: []string{"example.com"},
	}, state)

	state = must(Observe(Settings{Iface: "eth0", Hostname: "edge-1"}, n.etc))(t)
	assert.Equal(t, []string{"edge-1", "198.51.100.7/24"}, []string{state.Hostname, state.Address.String()})
	assert.False(t, state.Gateway.IsValid())
	assert.Equal(t, "alpine", must(os.Hostname())(t))
	assert.Equal(t, resolver, n.file("resolv.conf"))
}
