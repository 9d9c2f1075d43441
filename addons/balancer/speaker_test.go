package balancer

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var shared = netip.MustParseAddr("192.0.2.50")

// lan is a subnet of speakers.
type lan struct {
	mu    sync.Mutex
	nodes []*lanNode
	// announcer is the node to which the neighbours send.
	announcer *lanNode
}

type lanNode struct {
	*lan
	address netip.Addr
	inbox   chan datagram
	closed  chan struct{}
	plans   chan Plan
	stop    func()
	cutOff  bool
	expiry  time.Time
}

type datagram struct {
	from netip.Addr
	data []byte
}

func newLAN(t *testing.T, count int) *lan {
	l := new(lan)
	for i := range count {
		l.nodes = append(l.nodes, &lanNode{
			lan: l, address: netip.AddrFrom4([4]byte{192, 0, 2, byte(11 + i)}), inbox: make(chan datagram, 100),
		})
	}
	for _, n := range l.nodes {
		n.start(t)
	}
	time.Sleep(5 * time.Second)
	return l
}

func (n *lanNode) start(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	for len(n.inbox) > 0 { // A new socket doesn't get what was sent before it was opened.
		<-n.inbox
	}
	n.closed, n.plans, n.stop = make(chan struct{}), make(chan Plan), func() { cancel(); <-done }
	go func() {
		defer close(done)
		(&Speaker{Link: n, Silence: 3 * time.Second, Report: func(err error) { assert.NoError(t, err) }}).Run(ctx, n, n.plans)
	}()
	n.rank(Willing)
}

func (n *lanNode) rank(rank Rank) {
	plan := Plan{Own: n.address, Ranks: map[netip.Addr]Rank{shared: rank}}
	for _, other := range n.nodes {
		if other != n {
			plan.Peers = append(plan.Peers, other.address)
		}
	}
	n.plans <- plan
}

func (l *lan) locked(change func()) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	return nil
}

func (n *lanNode) cut(off bool) { _ = n.locked(func() { n.cutOff = off }) }

func (n *lanNode) Hold(_ netip.Addr, life time.Duration) error {
	return n.locked(func() { n.expiry = time.Now().Add(life) })
}

func (n *lanNode) Release(netip.Addr) error { return n.locked(func() { n.expiry = time.Time{} }) }

func (n *lanNode) Announce(netip.Addr) error {
	return n.locked(func() {
		if !n.cutOff {
			n.announcer = n
		}
	})
}

func (n *lanNode) ReadFromUDPAddrPort(buffer []byte) (int, netip.AddrPort, error) {
	select {
	case d := <-n.inbox:
		return copy(buffer, d.data), netip.AddrPortFrom(d.from, HeartbeatPort), nil
	case <-n.closed:
		return 0, netip.AddrPort{}, net.ErrClosed
	}
}

func (n *lanNode) WriteToUDPAddrPort(data []byte, to netip.AddrPort) (int, error) {
	return len(data), n.locked(func() {
		for _, other := range n.nodes {
			if other.address == to.Addr() && !n.cutOff && !other.cutOff && len(other.inbox) < cap(other.inbox) {
				other.inbox <- datagram{n.address, data}
			}
		}
	})
}

func (n *lanNode) Close() error {
	close(n.closed)
	return nil
}

// watch returns for how much of the next ten seconds the address didn't work, and checks that one node ends up with it.
func (l *lan) watch(t *testing.T) (gap time.Duration, holder *lanNode) {
	const step = 100 * time.Millisecond
	var holders []*lanNode
	for range 10 * time.Second / step {
		synctest.Wait()
		_ = l.locked(func() {
			holders = slices.DeleteFunc(slices.Clone(l.nodes),
				func(n *lanNode) bool { return n.cutOff || time.Now().After(n.expiry) })
			if holder = l.announcer; !slices.Contains(holders, holder) {
				gap += step
			}
		})
		time.Sleep(step)
	}
	require.Len(t, holders, 1)
	require.Same(t, holders[0], holder)
	return gap, holder
}

func TestAnAddressMovesOnlyWhenItMust(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLAN(t, 3)
		_, first := l.watch(t)

		first.rank(Reluctant)
		gap, second := l.watch(t)
		assert.Zero(t, gap, "a turn")
		assert.NotSame(t, first, second)
		first.rank(Willing)
		_, holder := l.watch(t)
		assert.Same(t, second, holder, "it doesn't move back")

		second.cut(true)
		gap, _ = l.watch(t)
		assert.InDelta(t, 3, gap.Seconds(), 0.6, "a power cut or a partition")
		second.cut(false)
		_, holder = l.watch(t)

		holder.stop()
		gap, next := l.watch(t)
		assert.Zero(t, gap, "a shutdown")
		holder.start(t)
		_, holder = l.watch(t)
		assert.Same(t, next, holder, "a node that starts listens first")
	})
}

func TestALoneNodeKeepsItsAddressWhileTheAgentRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLAN(t, 1)
		time.Sleep(time.Hour)
		l.nodes[0].stop()
		gap, _ := l.watch(t)
		assert.Zero(t, gap)
	})
}

func TestTheLargestPoolFitsInAHeartbeat(t *testing.T) {
	beat := heartbeat{Format: heartbeatFormat, Bids: map[netip.Addr]bid{}}
	for address := netip.MustParseAddr("fdff:ffff:ffff:ffff:ffff:ffff:ffff:1000"); len(beat.Bids) < maxHeld; {
		beat.Bids[address], address = bid{Willing, true}, address.Next()
	}
	datagram, err := json.Marshal(beat)
	require.NoError(t, err)
	assert.LessOrEqual(t, len(datagram), maxHeartbeat)
}

func FuzzHeartbeat(f *testing.F) {
	f.Add([]byte(`{"format":1,"bids":{"192.0.2.50":{"rank":2,"holds":true},"2001:db8::50":{"rank":1}}}`))
	f.Add([]byte(`{"format":1,"bids":{"":{"rank":-1},"192.0.2.50":{"rank":256}}}`))
	f.Add([]byte(`{"format":2,"bids":null}`))
	own, peer := netip.MustParseAddr("192.0.2.11"), netip.MustParseAddr("192.0.2.12")
	f.Fuzz(func(t *testing.T, datagram []byte) {
		beat, valid := parseHeartbeat(datagram)
		if !valid {
			return
		}
		encoded, err := json.Marshal(beat)
		require.NoError(t, err)
		again, valid := parseHeartbeat(encoded)
		require.True(t, valid)
		require.Equal(t, beat, again)
		for address, theirs := range beat.Bids {
			bids := map[netip.Addr]bid{own: {Rank: Willing}, peer: theirs}
			require.True(t, shouldHold(address, own, bids) || shouldHold(address, peer, bids), "nobody takes it")
			bids[own] = bid{Rank: Unable, Holds: true}
			require.False(t, shouldHold(address, own, bids))
		}
	})
}
