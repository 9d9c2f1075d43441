package discovery

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/pion/mdns/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/adoption"
)

// roleVariable tells a copy of the test binary which machine it is.
const roleVariable = "DISCOVERY_TEST_ROLE"

const waitingName, adoptedName = "node-3f9a2c71", "node-00000000"

var described = Description{MAC: "02:00:00:ab:cd:01", Board: "uefi-amd64", Version: "v1.36.3", Needs: "code"}

// machine returns a command that runs the calling test in a network namespace of its own.
func machine(t *testing.T, role string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Pdeathsig: unix.SIGKILL}
	return cmd
}

func TestAWaitingNodeIsFoundWithAndWithoutIPv4(t *testing.T) {
	role := os.Getenv(roleVariable)
	if role == "" {
		cmd := machine(t, "workstation")
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Contains(t, string(out), "--- PASS: "+t.Name())
		return
	}
	if role == "nodes" {
		go func() { assert.NoError(t, Announce(t.Context(), adoptedName, nil)) }()
		require.NoError(t, Announce(t.Context(), waitingName, &Description{"", "uefi-amd64", "v1.36.3", "code"}))
	}
	links, _, err := multicastLinks()
	require.NoError(t, err)
	require.Empty(t, links, "%s is not for people to set", roleVariable)
	_, err = Browse(t.Context())
	require.ErrorIs(t, err, errNoLink)

	addAddresses := connectNodes(t)
	linkLocal := netip.MustParseAddr("fe80::ff:feab:cd01%near")
	awaitListed(t, linkLocal)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	address, err := Lookup(ctx, adoptedName)
	require.NoError(t, err, "a node that isn't listed still answers for its name")
	assert.Equal(t, linkLocal, address)

	addAddresses()
	awaitListed(t, netip.MustParseAddr("192.0.2.11"))
}

// connectNodes starts the nodes' machine, and then plugs in a cable to it. Neither end has a route or IPv4.
func connectNodes(t *testing.T) (addAddresses func()) {
	nodes := machine(t, "nodes")
	require.NoError(t, nodes.Start())
	t.Cleanup(func() { _ = nodes.Wait() }) // It is killed when the test ends.
	cable := netlink.NewVeth(netlink.LinkAttrs{Name: "near", TxQLen: -1})
	cable.PeerName, cable.PeerNamespace = "far", netlink.NsPid(nodes.Process.Pid)
	cable.PeerHardwareAddr = net.HardwareAddr{2, 0, 0, 0xab, 0xcd, 1}
	require.NoError(t, netlink.LinkAdd(cable))
	namespace, err := netns.GetFromPid(nodes.Process.Pid)
	require.NoError(t, err)
	there, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	require.NoError(t, err)
	far, err := there.LinkByName("far")
	require.NoError(t, err)
	require.NoError(t, there.LinkSetUp(far))
	require.NoError(t, netlink.LinkSetUp(cable))
	address := func(last byte) *netlink.Addr {
		return &netlink.Addr{IPNet: &net.IPNet{IP: net.IP{192, 0, 2, last}, Mask: net.CIDRMask(24, 32)}}
	}
	return func() {
		require.NoError(t, there.AddrAdd(far, address(11)))
		require.NoError(t, netlink.AddrAdd(cable, address(1)))
	}
}

func awaitListed(t *testing.T, address netip.Addr) {
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		nodes, err := Browse(ctx)
		require.NoError(c, err)
		assert.Equal(c, []Node{{Name: waitingName, Address: address, Description: described}}, nodes)
	}, 30*time.Second, 100*time.Millisecond)
}

func TestAnAnnouncementIsOnlyText(t *testing.T) {
	event := mdns.ServiceEvent{Instance: mdns.ServiceInstance{
		Instance: waitingName, Service: serviceType, Text: Description{Board: "a\x1b[2J\nb"}.text(),
	}}
	node, valid := nodeOf(event)
	assert.True(t, valid)
	assert.Equal(t, `a\x1b[2J b`, node.Board)

	printer, forged := event, event
	printer.Instance.Service, forged.Instance.Instance = "_ipp._tcp", "\x1b[2J"
	for _, other := range []mdns.ServiceEvent{printer, forged} {
		_, valid := nodeOf(other)
		assert.False(t, valid)
	}
}

func TestVersion1OfTheAnnouncementStaysAsItIs(t *testing.T) {
	got := fmt.Sprintln(serviceType, adoption.Port)
	for _, entry := range described.text() {
		got += fmt.Sprintf("%s=%s\n", entry.Key, entry.Value)
	}
	want, err := os.ReadFile("testdata/announcement-v1.txt")
	require.NoError(t, err)
	assert.Equal(t, string(want), got)
}
