//go:build linux

package netcfg

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
)

const defaultRoute = "0.0.0.0/0 via 192.0.2.1 dev eth0"

func TestStaticSettingsTakeEffect(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0)
	s := static
	s.Hostname, s.Nameservers, s.SearchDomains = "edge-1", []netip.Addr{addr("192.0.2.53"),
		addr("2001:db8::53")}, []string{"a.example", "b.example"}

	assert.Equal(t, State{
		Hostname: "edge-1", Iface: "eth0", MAC: "02:00:00:ab:cd:00", Address: s.Address, Gateway: s.Gateway,
		Nameservers: s.Nameservers, SearchDomains: s.SearchDomains,
	}, n.up(s))
	assert.True(t, n.isUp("lo"))
	assert.Equal(t, []string{"192.0.2.10/24"}, n.addresses("eth0"))
	assert.Equal(t, []string{defaultRoute}, n.routes())
	assert.Equal(t, "edge-1", must(os.Hostname())(t))
	assert.Equal(t, "edge-1\n", n.file("hostname"))
	assert.Equal(t, golden(t, "hosts"), n.file("hosts"))
	assert.Equal(t, golden(t, "resolv.conf"), n.file("resolv.conf"))
}

func TestNoSettingsTakeAllFromDHCP(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0).serveDHCP(office)

	assert.Equal(t, State{
		Hostname: "shelf-3", Iface: "eth0", MAC: "02:00:00:ab:cd:00", Address: prefix("192.0.2.50/24"),
		Gateway:     addr("192.0.2.1"),
		Nameservers: []netip.Addr{addr("192.0.2.53")}, SearchDomains: []string{"office.example"}, DHCP: true,
	}, n.up(Settings{}))
	assert.Equal(t, []string{"192.0.2.50/24"}, n.addresses("eth0"))
	assert.LessOrEqual(t, n.addrs("eth0")[0].ValidLft, 3601, "the kernel ends the lease if no agent does")
	assert.Equal(t, []string{defaultRoute}, n.routes())
	assert.Equal(t, "shelf-3", must(os.Hostname())(t))
	assert.Contains(t, n.file("resolv.conf"), "nameserver 192.0.2.53\nsearch office.example\n")
	assert.Equal(t, golden(t, "network-v1.json"), string(must(os.ReadFile(filepath.Join(n.state, memoryFile)))(t)))
}

func TestRestartedAgentChangesNothingAndAsksNobody(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	dhcp := n.port(0).serveDHCP(office)
	for _, s := range []Settings{{}, static} {
		first := n.up(s)
		require.NoError(t, RouteServices(first, services))
		dhcp.set(office.with(func(p *policy) { p.refuse = true }))
		removals, routes, files := n.removals(), n.routes(), inodes(t, n.etc, n.state, paths.Run)

		assert.Equal(t, first, n.up(s))
		require.NoError(t, RouteServices(first, services))
		assert.Zero(t, removals())
		assert.Equal(t, routes, n.routes())
		assert.Equal(t, files, inodes(t, n.etc, n.state, paths.Run))
	}
}

func TestNewSettingsRemoveOnlyWhatWasOurs(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0).serveDHCP(office)
	n.up(static)
	eth0 := n.link("eth0")
	require.NoError(t, netlink.AddrAdd(eth0, &netlink.Addr{IPNet: ipNetOf(prefix("192.0.2.200/24"))}))
	require.NoError(t, netlink.RouteAdd(&netlink.Route{Dst: ipNetOf(prefix("203.0.113.0/24")), Gw: net.IP{192, 0, 2, 7}}))
	require.NoError(t, netlink.RouteAppend(&netlink.Route{Gw: net.IP{192, 0, 2, 8}, Priority: defaultMetric}))
	foreign := []string{"203.0.113.0/24 via 192.0.2.7 dev eth0", "0.0.0.0/0 via 192.0.2.8 dev eth0"}

	for _, step := range []struct {
		settings Settings
		address  string
		routes   []string
	}{
		{
			Settings{Address: prefix("192.0.2.11/24"), Gateway: addr("192.0.2.2")}, "192.0.2.11/24",
			[]string{"0.0.0.0/0 via 192.0.2.2 dev eth0"},
		},
		{
			Settings{Address: prefix("192.0.2.11/25"), Gateway: addr("192.0.2.2")}, "192.0.2.11/25",
			[]string{"0.0.0.0/0 via 192.0.2.2 dev eth0"},
		},
		{
			Settings{Address: prefix("192.0.2.11/32"), Gateway: addr("192.0.2.2")}, "192.0.2.11/32",
			[]string{"0.0.0.0/0 via 192.0.2.2 dev eth0"},
		},
		{
			Settings{Address: prefix("198.51.100.5/32"), Gateway: addr("198.51.100.1")}, "198.51.100.5/32",
			[]string{"0.0.0.0/0 via 198.51.100.1 dev eth0"},
		},
		{Settings{}, "192.0.2.50/24", []string{defaultRoute}},
		{Settings{Address: prefix("192.0.2.50/24")}, "192.0.2.50/24", nil},
	} {
		n.up(step.settings)
		assert.ElementsMatch(t, []string{step.address, "192.0.2.200/24"}, n.addresses("eth0"))
		assert.ElementsMatch(t, append(step.routes, foreign...), n.routes(), step.address)
	}
	for _, a := range n.addrs("eth0") {
		assert.NotZero(t, a.Flags&unix.IFA_F_PERMANENT, "a leased address that is now static must not run out")
	}
}

func TestAddressMovesToAnotherLink(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0)
	n.port(1)
	s := static
	for _, s.Iface = range []string{"eth0", "eth1"} {
		n.up(s)
	}
	assert.Empty(t, n.addresses("eth0"))
	assert.Equal(t, []string{"192.0.2.10/24"}, n.addresses("eth1"))
	assert.Equal(t, []string{"0.0.0.0/0 via 192.0.2.1 dev eth1"}, n.routes())
}

func TestNextBootKeepsItsNameAndAsksForItsAddress(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	dhcp := n.port(0).serveDHCP(office)
	n.up(Settings{})
	n.reboot()
	dhcp.set(policy{address: "192.0.2.60", seconds: 3600, options: []dhcpv4.Option{dhcpv4.OptHostName("other")}})

	assert.Equal(t, prefix("192.0.2.60/24"), n.up(Settings{}).Address)
	assert.Equal(t, "shelf-3", must(os.Hostname())(t))
	asked := dhcp.heard(discovering)
	assert.Equal(t, "192.0.2.50", asked[len(asked)-1].RequestedIPAddress().String())
	assert.Equal(t, "shelf-3", asked[len(asked)-1].HostName())
}

func TestFaultyMemoryNeverKeepsTheNetworkDown(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0)
	path := filepath.Join(n.state, memoryFile)
	const newer = `{"format":2,"hostname":{}}`
	for content, after := range map[string]string{"\x00\x00": "monok8s-abcd00",
		`{"format":1,"mac":7}`: "monok8s-abcd00", newer: newer} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
		assert.Equal(t, "monok8s-abcd00", n.up(static).Hostname)
		assert.Contains(t, string(must(os.ReadFile(path))(t)), after)
		n.reboot()
	}
	for _, n.state = range []string{"", filepath.Join(path, "below-a-file")} {
		assert.Equal(t, "monok8s-abcd00", n.up(static).Hostname)
	}
}

func TestUpSaysWhatIsWrong(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	fails := func(s Settings, message string) {
		t.Helper()
		_, err := n.agent(s).Up(briefly(t))
		assert.ErrorContains(t, err, message)
		assert.False(t, retry.IsPermanent(err))
	}
	_, err := n.agent(Settings{Address: prefix("192.0.2.0/24")}).Up(t.Context())
	assert.True(t, retry.IsPermanent(err))
	assert.True(t, n.isUp("lo"), "the loopback works whatever the settings")

	fails(Settings{}, "no physical network link")
	lan := n.port(0)
	fails(Settings{Iface: "eth7"}, `no link is named "eth7"; this machine has: eth0 (02:00:00:ab:cd:00)`)
	fails(Settings{}, "no DHCP answer on eth0")

	lan.serveDHCP(office.with(func(p *policy) { p.refuse = true }))
	_, err = n.agent(Settings{}).Up(t.Context())
	assert.EqualError(t, err, `after 192.0.2.1 offered 192.0.2.50/24: the DHCP server on eth0 refused the address: "not yours"`)

	lan.unplug()
	fails(Settings{}, "no carrier on eth0")
	assert.Empty(t, n.addresses("eth0"))
}

func TestFirstPortWithACarrierIsChosenAndRemembered(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	n.port(0)
	n.sysfs("eth0", "dsa")
	noCarrier, cabled := n.port(1), n.port(2)
	noCarrier.unplug()

	assert.Equal(t, "eth2", n.up(static).Iface)
	assert.False(t, n.isUp("eth0"), "a switch chip's CPU side is no port")
	assert.False(t, n.isUp("eth1"), "it was only up to show its carrier")

	n.reboot()
	noCarrier.plug()
	cabled.unplug()
	require.NoError(t, netlink.LinkSetName(n.link("eth2"), "lan"))
	n.sysfs("lan", "device")
	state := n.up(static)
	assert.Equal(t, "lan", state.Iface)
	assert.True(t, state.NoCarrier)
}

func TestDiskMovedToAnotherBoardChoosesAgain(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	require.NoError(t, os.WriteFile(filepath.Join(n.state, memoryFile), []byte(golden(t, "network-v1.json")), 0o644))
	n.port(1)

	state := n.up(static)
	assert.Equal(t, "eth1", state.Iface)
	assert.Equal(t, "shelf-3", state.Hostname)
}

func TestUpWaitsForALateCable(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	lan := n.port(0)
	lan.unplug()
	done := make(chan error)
	go func() {
		_, err := n.agent(static).Up(t.Context())
		done <- err
	}()
	waitFor(t, "the link to be raised", func() bool { return n.isUp("eth0") })
	lan.plug()
	assert.NoError(t, <-done)
}
