//go:build linux

package netcfg

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-iptables/iptables"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/retry"
)

func podNetwork(t *testing.T) PodNetwork {
	return PodNetwork{ClusterSubnet: prefix("10.244.0.0/16"), NodeSubnet: prefix("10.244.0.0/24"), ConfigDir: t.TempDir()}
}

func rules(t *testing.T) string {
	return string(must(command.Run(t.Context(), "iptables", "-t", "nat", "-S"))(t)) +
		string(must(command.Run(t.Context(), "iptables", "-t", "filter", "-S"))(t))
}

// source returns whom a datagram from one peer seems to come from, at the other.
func source(t *testing.T, from, to peer, address string) string {
	var listener, sender *net.UDPConn
	to.do(func() (err error) {
		listener, err = net.ListenUDP("udp4", &net.UDPAddr{IP: net.ParseIP(address)})
		return err
	})
	defer listener.Close()
	from.do(func() (err error) {
		sender, err = net.DialUDP("udp4", nil, listener.LocalAddr().(*net.UDPAddr))
		return err
	})
	defer sender.Close()
	require.NoError(t, listener.SetDeadline(time.Now().Add(waitLimit)))
	require.NoError(t, sender.SetDeadline(time.Now().Add(waitLimit)))

	must(sender.Write([]byte("?")))(t)
	_, seen, err := listener.ReadFromUDP(make([]byte, 1))
	require.NoError(t, err)
	must(listener.WriteToUDP([]byte("!"), seen))(t)
	must(sender.Read(make([]byte, 1)))(t)
	return seen.IP.String()
}

func TestPodIsMasqueradedOnlyOutsideTheCluster(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := newNode(t)
	lan := n.port(0)
	n.up(static)
	attrs := netlink.NewLinkAttrs()
	attrs.Name = "pod"
	pod := newPeer(t, attrs, "10.244.0.2/24")
	require.NoError(t, netlink.AddrAdd(n.link("pod"), &netlink.Addr{IPNet: ipNetOf(prefix("10.244.0.1/24"))}))
	require.NoError(t, netlink.LinkSetUp(n.link("pod")))
	pod.routeVia("10.244.0.1")
	// The peer on the LAN also stands for a pod of another node.
	lan.onLink(func(l netlink.Link) error {
		return netlink.AddrAdd(l, &netlink.Addr{IPNet: ipNetOf(prefix("10.244.1.2/32"))})
	})
	lan.routeVia("192.0.2.10")
	require.NoError(t, must(iptables.New())(t).ChangePolicy("filter", "FORWARD", "DROP"))
	require.NoError(t, setSysctl("net/ipv4/ip_forward", "1"))

	require.NoError(t, podNetwork(t).Up(t.Context()))
	assert.Equal(t, "192.0.2.10", source(t, pod, lan, "192.0.2.1"))
	assert.Equal(t, "10.244.0.2", source(t, pod, lan, "10.244.1.2"))
}

func TestPodRulesFollowTheSubnetAndLeaveOthersAlone(t *testing.T) {
	if !isolated(t) {
		return
	}
	tables, p := must(iptables.New())(t), podNetwork(t)
	require.NoError(t, tables.Append("filter", "FORWARD", "-s", "203.0.113.0/24", "-j", "DROP"))
	require.NoError(t, tables.Append("nat", "POSTROUTING", "-s", "198.51.100.0/24", "-j", "MASQUERADE"))
	old := p
	old.ClusterSubnet, old.NodeSubnet = prefix("10.42.0.0/16"), prefix("10.42.7.0/24")
	require.NoError(t, old.Up(t.Context()))
	// As an agent that is killed between two rules leaves it.
	require.NoError(t, tables.Append("nat", "MONOK8S-POSTROUTING",
		strings.Fields(podChains(p.ClusterSubnet, p.NodeSubnet, "224.0.0.0/4")[0].rules[0])...))

	require.NoError(t, p.Up(t.Context()))
	assert.Equal(t, golden(t, "rules.txt"), rules(t))
	assert.Equal(t, golden(t, conflistFile), string(must(os.ReadFile(filepath.Join(p.ConfigDir, conflistFile)))(t)))
}

func TestRightPodRulesAreNotRewritten(t *testing.T) {
	if !isolated(t) {
		return
	}
	tables, p := must(iptables.New())(t), podNetwork(t)
	require.NoError(t, p.Up(t.Context()))
	// A rule that was added again would count from zero.
	for _, c := range podChains(p.ClusterSubnet, p.NodeSubnet, "224.0.0.0/4") {
		require.NoError(t, tables.Replace(c.table, "MONOK8S-"+c.hook, 1, strings.Fields(c.rules[0]+" -c 7 700")...))
	}
	before, files := rules(t), inodes(t, p.ConfigDir)

	require.NoError(t, p.Up(t.Context()))
	assert.Equal(t, before, rules(t))
	assert.Equal(t, files, inodes(t, p.ConfigDir))
	for _, c := range podChains(p.ClusterSubnet, p.NodeSubnet, "224.0.0.0/4") {
		assert.Contains(t, must(tables.ListWithCounters(c.table, "MONOK8S-"+c.hook))(t)[1], "-c 7 700")
	}
}

func TestPodsCannotStartWithoutTheirRules(t *testing.T) {
	if !isolated(t) {
		return
	}
	t.Setenv("PATH", t.TempDir())
	p := podNetwork(t)
	assert.ErrorContains(t, p.Up(t.Context()), "iptables")
	assert.Empty(t, inodes(t, p.ConfigDir))
}

func TestBadPodNetworkIsRefusedForGood(t *testing.T) {
	if !isolated(t) {
		return
	}
	for message, spoil := range map[string]func(*PodNetwork){
		`"invalid Prefix" is not an IPv4 subnet`: func(p *PodNetwork) { p.ClusterSubnet = netip.Prefix{} },
		`"fd00::/48" is not an IPv4 subnet`:      func(p *PodNetwork) { p.ClusterSubnet = prefix("fd00::/48") },
		"room for a pod":                         func(p *PodNetwork) { p.NodeSubnet = prefix("10.244.0.0/31") },
		"10.245.0.0/24 is not within":            func(p *PodNetwork) { p.NodeSubnet = prefix("10.245.0.0/24") },
		"10.244.0.0/15 is not within":            func(p *PodNetwork) { p.NodeSubnet = prefix("10.244.0.0/15") },
		"MTU 67":                                 func(p *PodNetwork) { p.MTU = 67 },
		"no folder":                              func(p *PodNetwork) { p.ConfigDir = "" },
	} {
		p := podNetwork(t)
		spoil(&p)
		err := p.Up(t.Context())
		assert.ErrorContains(t, err, message)
		assert.True(t, retry.IsPermanent(err))
	}
}

// The parameters here are plain files, so that the host needn't load a module.
func TestForwardingNeedsTheBridgeModule(t *testing.T) {
	if !isolated(t) {
		return
	}
	require.NoError(t, unix.Mount("tmpfs", sysctls+"net", "tmpfs", 0, ""))
	require.NoError(t, os.Mkdir(sysctls+"net/ipv4", 0o755))
	assert.ErrorContains(t, EnableForwarding(), "needs the kernel module br_netfilter")

	require.NoError(t, os.Mkdir(sysctls+"net/bridge", 0o755))
	require.NoError(t, os.WriteFile(sysctls+"net/bridge/bridge-nf-call-iptables", []byte("0\n"), 0o644))
	require.NoError(t, EnableForwarding())
	for _, name := range []string{"net/ipv4/ip_forward", "net/bridge/bridge-nf-call-iptables"} {
		assert.Equal(t, "1", string(must(os.ReadFile(sysctls+name))(t)))
	}
}
