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
)

func TestTheSamePortKeepsTheAddressWhenAKernelSwapsTheNames(t *testing.T) {
	if !isolated(t) {
		return
	}
	n, named := newNode(t), static
	n.port(0)
	n.port(1)
	named.Iface = "eth1"
	mac := n.up(named).MAC
	assert.Equal(t, golden(t, "ports-v1.json"), string(must(os.ReadFile(filepath.Join(n.state, portsFile)))(t)))
	extras := Extras{
		Management: Link{Name: "lo"}, Links: []Link{{Name: "eth0", Addresses: []netip.Prefix{prefix("198.51.100.1/24")}}},
		StateDir: n.state,
	}
	require.NoError(t, extras.Apply())

	n.reboot()
	for _, rename := range [][2]string{{"eth0", "spare"}, {"eth1", "eth0"}, {"spare", "eth1"}} {
		require.NoError(t, netlink.LinkSetName(n.link(rename[0]), rename[1]))
	}
	for _, s := range []Settings{named, {MAC: mac, Address: static.Address}} {
		assert.Equal(t, mac, n.up(s).MAC)
		require.NoError(t, extras.Apply())
		assert.Equal(t, []string{"192.0.2.10/24", "198.51.100.1/24"}, append(n.addresses("eth0"), n.addresses("eth1")...))
	}
}

func TestExtrasAreUndoneAndOthersWorkIsLeftAlone(t *testing.T) {
	if !isolated(t) {
		return
	}
	n, named := newNode(t), static
	n.port(0)
	n.port(1)
	named.Iface = "eth0" // A gateway answers on both.
	n.up(named)
	require.NoError(t, netlink.AddrAdd(n.link("eth1"), &netlink.Addr{IPNet: ipNetOf(prefix("203.0.113.1/24"))}))
	none := Extras{Management: Link{Name: "eth0"}}
	some := none
	some.Links = []Link{
		{Name: "eth9"}, {MAC: "02:00:00:ab:cd:01", MTU: 1400, Addresses: []netip.Prefix{prefix("198.51.100.1/24")}},
	}
	some.Routes = []Route{{prefix("10.1.0.0/16"), addr("10.9.9.9")}, {prefix("10.2.0.0/16"), addr("198.51.100.7")}}
	for range 2 {
		err := some.Apply()
		assert.ErrorContains(t, err, `no link is named "eth9"`)
		assert.ErrorContains(t, err, "no link's subnet has its router, 10.9.9.9")
		assert.Equal(t, []string{defaultRoute, "10.2.0.0/16 via 198.51.100.7 dev eth1"}, n.routes())
		assert.Equal(t, 1400, n.link("eth1").Attrs().MTU)
	}
	require.NoError(t, none.Apply())
	assert.Equal(t, []string{defaultRoute}, n.routes())
	assert.Equal(t, []string{"203.0.113.1/24"}, n.addresses("eth1"))
	assert.Equal(t, 1500, n.link("eth1").Attrs().MTU)
}

func TestAPortGetsOneMTUThatFitsItsVLANs(t *testing.T) {
	small, jumbo, plain := link{index: 1, mtu: 1500}, link{index: 2, mtu: 9000}, link{index: 3, mtu: 1500}
	var sizes linkSizes
	sizes.set(small, 1400)
	sizes.carry(small, 9000)
	sizes.carry(jumbo, 1500)
	sizes.carry(plain, 1300)
	sizes.set(plain, 1400)
	require.Len(t, sizes, 3)
	assert.Equal(t, []int{9000, 9000, 1400}, []int{sizes[0].wanted(), sizes[1].wanted(), sizes[2].wanted()})
}
