//go:build linux

package netcfg

import (
	"context"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/testkit/isolate"
)

const waitLimit = 90 * time.Second

var (
	addr     = netip.MustParseAddr
	isolated = isolate.Test
	prefix   = netip.MustParsePrefix
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// briefly is for a call that is bound to wait in vain.
func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func waitFor(t *testing.T, what string, happened func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	for !happened() {
		require.NoError(t, retry.Sleep(ctx, 10*time.Millisecond), "waiting for "+what)
	}
}

// peer is another machine, at the far end of a veth: a thread in a network
// namespace of its own. A socket that it opens stays in that namespace.
type peer struct {
	t    *testing.T
	jobs chan func()
}

const peerLink = "wire"

// newPeer makes the link near, which is down, and gives its far end an address.
func newPeer(t *testing.T, near netlink.LinkAttrs, address string) peer {
	p := peer{t: t, jobs: make(chan func())}
	go func() {
		runtime.LockOSThread() // For good: the thread ends with the goroutine.
		for job := range p.jobs {
			job()
		}
	}()
	t.Cleanup(func() { close(p.jobs) })
	var thread int
	p.do(func() error { thread = unix.Gettid(); return unix.Unshare(unix.CLONE_NEWNET) })
	veth := netlink.NewVeth(near)
	veth.PeerName, veth.PeerNamespace = peerLink, netlink.NsPid(thread)
	require.NoError(t, netlink.LinkAdd(veth))
	p.onLink(func(l netlink.Link) error { return netlink.AddrAdd(l, &netlink.Addr{IPNet: ipNetOf(prefix(address))}) })
	p.plug()
	return p
}

func (p peer) do(job func() error) {
	p.t.Helper()
	done := make(chan error)
	p.jobs <- func() { done <- job() }
	require.NoError(p.t, <-done)
}

func (p peer) onLink(change func(netlink.Link) error) {
	p.t.Helper()
	p.do(func() error {
		l, err := netlink.LinkByName(peerLink)
		if err != nil {
			return err
		}
		return change(l)
	})
}

func (p peer) plug()   { p.onLink(netlink.LinkSetUp) }
func (p peer) unplug() { p.onLink(netlink.LinkSetDown) }

func (p peer) routeVia(gateway string) {
	p.do(func() error { return netlink.RouteAdd(&netlink.Route{Gw: addr(gateway).AsSlice()}) })
}
