//go:build linux

// Package nstest adapts the sandbox for tests. It ends a sandbox with its test, turns errors into test failures that
// show the nodes' consoles, and lets a test run servers and clients at the nodes' gateway. It needs root.
package nstest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/qemu/qemutest"
)

// Network is a running sandbox, as seen from its gateway.
type Network struct {
	sandbox   *sandbox.Sandbox
	namespace netns.NsHandle
	enter     []string
	served    *http.ServeMux
	urls      int
	nodes     []*Node
}

// NewNetwork returns a sandbox with no nodes, which lasts as long as the test.
func NewNetwork(t *testing.T) *Network {
	t.Helper()
	s, _ := create(t)
	require.NoError(t, s.StartHolder(t.Context(), sandbox.UntilCallerExits))
	return join(t, s)
}

// Up does what `ctl sandbox up` does, and returns the sandbox with its nodes, which are Ready.
func Up(t *testing.T, release qemutest.Release, size sandbox.Size) (*Network, []*Node) {
	t.Helper()
	s, dir := create(t)
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	_, err := sandbox.Up(ctx, sandbox.UpOptions{
		Dir: dir, Image: release.File(t), Size: size, Lifetime: sandbox.UntilCallerExits,
	})
	var nodes []*Node
	network := new(Network)
	if _, stopped := s.GatewayNamespace(t.Context()); stopped == nil {
		// Even nodes that are not Ready are taken on, so that the failure shows their consoles.
		network = join(t, s)
		for _, node := range s.Nodes() {
			nodes = append(nodes, network.adopt(t, node))
		}
	}
	require.NoError(t, err)
	return network, nodes
}

func create(t *testing.T) (s *sandbox.Sandbox, dir string) {
	t.Helper()
	dir = t.TempDir()
	s, err := sandbox.Create(dir)
	require.NoError(t, err)
	before := HostSettings(t)
	t.Cleanup(func() {
		require.NoError(t, s.Down(context.Background()))
		require.Equal(t, before, HostSettings(t), "a node changed the host")
	})
	return s, dir
}

func join(t *testing.T, s *sandbox.Sandbox) *Network {
	t.Helper()
	n := &Network{sandbox: s, served: http.NewServeMux()}
	path, err := s.GatewayNamespace(t.Context())
	require.NoError(t, err)
	n.enter, err = s.EnterGateway(t.Context())
	require.NoError(t, err)
	n.namespace, err = netns.GetFromPath(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.namespace.Close()) })

	var listener net.Listener
	require.NoError(t, n.AtGateway(func() (err error) {
		listener, err = net.Listen("tcp4", ":80")
		return err
	}))
	server := &http.Server{Handler: n.served}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	t.Cleanup(func() { require.NoError(t, server.Close()) })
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
func (n *Network) Gateway() netip.Prefix { return sandbox.Gateway }

// Kubeconfig returns the path of the kubeconfig that Up wrote.
func (n *Network) Kubeconfig() string { return n.sandbox.Kubeconfig() }

// Dial connects from the gateway to an IP address and port.
func (n *Network) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = n.AtGateway(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// AtGateway runs work in the gateway's network namespace. A socket that it opens stays there.
func (n *Network) AtGateway(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	if err := netns.Set(n.namespace); err != nil {
		return err
	}
	defer func() {
		if err := netns.Set(home); err != nil {
			panic(err) // No other goroutine may get this thread.
		}
	}()
	return work()
}

// Claim gives the gateway one more address.
func (n *Network) Claim(t *testing.T, prefix string) (release func()) {
	address, err := netlink.ParseAddr(prefix)
	require.NoError(t, err)
	address.Flags = unix.IFA_F_NODAD
	change := func(apply func(netlink.Link, *netlink.Addr) error) {
		require.NoError(t, n.AtGateway(func() error {
			bridge, err := netlink.LinkByName(sandbox.BridgeName)
			if err != nil {
				return err
			}
			return apply(bridge, address)
		}))
	}
	change(netlink.AddrAdd)
	return func() { change(netlink.AddrDel) }
}

// Enter returns the start of a command line that runs a program at the gateway.
func (n *Network) Enter() []string { return slices.Clone(n.enter) }

// Serve returns a URL at which nodes get a file of the host.
func (n *Network) Serve(path string) string {
	n.urls++
	place := fmt.Sprintf("/%d/%s", n.urls, filepath.Base(path))
	n.served.HandleFunc(place, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) })
	return "http://" + sandbox.Gateway.Addr().String() + place
}

// ServeFolder is Serve for the files of a folder. It also counts the bytes that it sends.
func (n *Network) ServeFolder(dir string) (url string, sent *atomic.Int64) {
	n.urls++
	place, sent := fmt.Sprintf("/%d", n.urls), new(atomic.Int64)
	files := http.StripPrefix(place, http.FileServer(http.Dir(dir)))
	n.served.HandleFunc(place+"/", func(w http.ResponseWriter, r *http.Request) { files.ServeHTTP(countingWriter{w, sent}, r) })
	return "http://" + sandbox.Gateway.Addr().String() + place, sent
}

type countingWriter struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (w countingWriter) Write(data []byte) (int, error) {
	w.sent.Add(int64(len(data)))
	return w.ResponseWriter.Write(data)
}
