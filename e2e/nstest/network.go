//go:build linux

// Package nstest is the harness of the cluster tier. It runs whole nodes on this
// machine's kernel, each in its own namespaces on a loop disk, and plays their
// firmware. It needs root, and leaves the host as it found it.
package nstest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// gateway is the test's own address. Nothing is routed beyond it.
var gateway = netip.MustParsePrefix("192.0.2.1/24")

// Network is a switch in a namespace with no uplink.
type Network struct {
	namespace netns.NsHandle
	links     *netlink.Handle
	bridge    *netlink.Bridge
	served    *http.ServeMux
	urls      int
	nodes     []*Node
}

// NewNetwork returns a network that lasts as long as the test.
func NewNetwork(t *testing.T) *Network {
	t.Helper()
	require.Zero(t, os.Geteuid(), "the cluster tier needs root, for loop devices and mounts")
	n := &Network{bridge: &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "switch"}}, served: http.NewServeMux()}
	var listener net.Listener
	require.NoError(t, elsewhere(func() (err error) {
		if n.namespace, err = netns.New(); err != nil {
			return err
		}
		if n.links, err = netlink.NewHandle(); err != nil {
			return err
		}
		listener, err = net.Listen("tcp4", ":80")
		return err
	}))
	server := &http.Server{Handler: n.served}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	t.Cleanup(func() {
		n.links.Close()
		require.NoError(t, errors.Join(server.Close(), n.namespace.Close()))
	})
	address, err := netlink.ParseAddr(gateway.String())
	require.NoError(t, err)
	// A bridge would otherwise change its MAC as cables come and go.
	n.bridge.HardwareAddr = macOf(gateway.Addr())
	require.NoError(t, errors.Join(n.links.LinkAdd(n.bridge), n.links.AddrAdd(n.bridge, address), n.links.LinkSetUp(n.bridge)))
	return n
}

// Case is Node.Case for a story of all the network's nodes.
func (n *Network) Case(name string, test func(t *testing.T)) {
	first := n.nodes[0]
	share := func() {
		for _, node := range n.nodes {
			node.t = first.t
		}
	}
	defer share()
	first.Case(name, func(t *testing.T) {
		share()
		test(t)
	})
}

// Gateway returns the address of the nodes' gateway.
func (n *Network) Gateway() netip.Prefix { return gateway }

// elsewhere runs work on a thread whose network namespace it may change.
func elsewhere(work func() error) error {
	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	err = work()
	if err := netns.Set(home); err != nil {
		panic(err) // No other goroutine may get this thread.
	}
	runtime.UnlockOSThread()
	return err
}

// Dial connects from the gateway to an IP address and port.
func (n *Network) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = n.AtGateway(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// AtGateway runs work in the gateway's namespace. A socket that it opens stays there.
func (n *Network) AtGateway(work func() error) error {
	return elsewhere(func() error {
		if err := netns.Set(n.namespace); err != nil {
			return err
		}
		return work()
	})
}

// Claim gives the gateway one more address.
func (n *Network) Claim(t *testing.T, prefix string) (release func()) {
	address, err := netlink.ParseAddr(prefix)
	require.NoError(t, err)
	address.Flags = unix.IFA_F_NODAD
	require.NoError(t, n.links.AddrAdd(n.bridge, address))
	return func() { require.NoError(t, n.links.AddrDel(n.bridge, address)) }
}

// Enter returns the start of a command line that runs a program at the gateway.
func (n *Network) Enter() []string {
	return []string{"nsenter", fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), n.namespace)}
}

// Serve returns a URL at which nodes get a file of the host.
func (n *Network) Serve(path string) string {
	n.urls++
	place := fmt.Sprintf("/%d/%s", n.urls, filepath.Base(path))
	n.served.HandleFunc(place, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) })
	return "http://" + gateway.Addr().String() + place
}

func macOf(address netip.Addr) net.HardwareAddr { return append([]byte{2, 0}, address.AsSlice()...) }

// plug gives the namespace of a process an eth0 on the switch.
func (n *Network) plug(pid int, address netip.Addr) (unplug func(), err error) {
	cable := netlink.NewVeth(netlink.NewLinkAttrs())
	cable.Name, cable.MasterIndex = fmt.Sprint("port", pid), n.bridge.Index
	cable.PeerName, cable.PeerHardwareAddr, cable.PeerNamespace = "eth0", macOf(address), netlink.NsPid(pid)
	if err := errors.Join(n.links.LinkAdd(cable), n.links.LinkSetUp(cable)); err != nil {
		return nil, fmt.Errorf("plugging in %s: %w", address, err)
	}
	// The kernel would take it away too, but in its own time.
	return func() { _ = n.links.LinkDel(cable) }, nil
}

// Partition takes a running node's port off the switch. Its link keeps its carrier.
func (n *Node) Partition() (heal func()) {
	n.t.Helper()
	links := n.network.links
	port, err := links.LinkByName(fmt.Sprint("port", n.pid.Load()))
	require.NoError(n.t, err)
	require.NoError(n.t, links.LinkSetNoMaster(port))
	return func() { require.NoError(n.t, links.LinkSetMaster(port, n.network.bridge)) }
}

// Unplug takes the carrier from a running node's link.
func (n *Node) Unplug() (plug func()) {
	n.t.Helper()
	links := n.network.links
	port, err := links.LinkByName(fmt.Sprint("port", n.pid.Load()))
	require.NoError(n.t, err)
	require.NoError(n.t, links.LinkSetDown(port))
	return func() { require.NoError(n.t, links.LinkSetUp(port)) }
}
