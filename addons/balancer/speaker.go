package balancer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"
)

// The nodes of a subnet tell each other, twice a second, how fit they are for each address and whether they hold it.
// Each then decides by the same rule. That needs no API server, which may have been on the node that failed.

const (
	heartbeatFormat = 1
	maxHeartbeat    = 32 << 10
	beatEvery       = 500 * time.Millisecond
	// idleEvery is the pause of a node that has no peer or no address.
	idleEvery = 30 * time.Second
	// ownLife is the lifetime of an address that no other node could take. It outlasts a restart of the agent.
	ownLife = 4 * idleEvery
	// announcements is how often a new holder announces an address in a row. A neighbour may miss one.
	announcements = 4
)

type heartbeat struct {
	Format int                `json:"format"`
	Bids   map[netip.Addr]bid `json:"bids"`
}

type bid struct {
	Rank  Rank `json:"rank"`
	Holds bool `json:"holds,omitempty"`
}

// shouldHold decides for the node own, given every live node's bid. The best rank wins, then a node that holds the
// address already, and then a hash, which spreads the addresses. A holder lets go only once the winner has taken over.
func shouldHold(address, own netip.Addr, bids map[netip.Addr]bid) bool {
	key := func(node netip.Addr) []byte {
		sum, holds := sha256.Sum256(append(address.AsSlice(), node.AsSlice()...)), byte(0)
		if bids[node].Holds {
			holds = 1
		}
		return append([]byte{byte(bids[node].Rank), holds}, sum[:]...)
	}
	winner := slices.MaxFunc(slices.Collect(maps.Keys(bids)),
		func(a, b netip.Addr) int { return bytes.Compare(key(a), key(b)) })
	return bids[own].Rank != Unable && (winner == own || bids[own].Holds && !bids[winner].Holds)
}

// Link is the management link. Its methods do what netcfg's HoldShared, Announce and ReleaseShared do.
type Link interface {
	Hold(address netip.Addr, life time.Duration) error
	Announce(address netip.Addr) error
	Release(address netip.Addr) error
}

// Socket carries heartbeats.
type Socket interface {
	ReadFromUDPAddrPort([]byte) (int, netip.AddrPort, error)
	WriteToUDPAddrPort([]byte, netip.AddrPort) (int, error)
	Close() error
}

// Speaker holds and announces those addresses of the pool that fall to its node.
type Speaker struct {
	Link Link
	// Silence is how long a peer may send nothing before its addresses move.
	Silence time.Duration
	// Report gets the result of each round.
	Report func(error)

	plan    Plan
	started time.Time
	peers   map[netip.Addr]heard
	held    map[netip.Addr]*holding
}

type heard struct {
	heartbeat
	from netip.Addr
	at   time.Time
}

type holding struct {
	announcedAt time.Time
	// announced counts the announcements since another node last held the address.
	announced int
}

// Run follows the plans until ctx ends, and closes the socket. It then hands over what another node can take.
func (s *Speaker) Run(ctx context.Context, socket Socket, plans <-chan Plan) {
	s.peers, s.held = map[netip.Addr]heard{}, map[netip.Addr]*holding{}
	received := make(chan heard)
	var reading sync.WaitGroup
	reading.Go(func() { receive(ctx, socket, received) })
	defer reading.Wait()
	defer socket.Close()
	beat := time.NewTimer(idleEvery)
	for {
		select {
		case <-ctx.Done():
			s.handOver(socket)
			return
		case news := <-received:
			known := s.peers[news.from]
			if !slices.Contains(s.plan.Peers, news.from) {
				continue
			}
			if s.peers[news.from] = news; maps.Equal(known.Bids, news.Bids) {
				continue
			}
		case plan := <-plans:
			if reflect.DeepEqual(plan, s.plan) {
				continue
			}
			if len(s.plan.Ranks) == 0 {
				s.started = time.Now()
			}
			s.plan = plan
		case <-beat.C:
		}
		s.Report(s.round())
		s.send(socket, s.heartbeat())
		if beat.Reset(beatEvery); len(s.plan.Ranks) == 0 || len(s.plan.Peers) == 0 && s.allAnnounced() {
			beat.Reset(idleEvery)
		}
	}
}

func receive(ctx context.Context, socket Socket, received chan<- heard) {
	for buffer := make([]byte, maxHeartbeat); ; {
		n, from, err := socket.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// Only root can send from that port while an agent has it, and a pod's packets leave the node from other ports.
		if err != nil || from.Port() != HeartbeatPort {
			continue
		}
		if beat, valid := parseHeartbeat(buffer[:n]); valid {
			select {
			case received <- heard{beat, from.Addr().Unmap(), time.Now()}:
			case <-ctx.Done():
			}
		}
	}
}

func parseHeartbeat(datagram []byte) (beat heartbeat, valid bool) {
	err := json.Unmarshal(datagram, &beat)
	return beat, err == nil && beat.Format == heartbeatFormat
}

// bidsFor returns the bids of this node and of the peers that are alive.
func (s *Speaker) bidsFor(address netip.Addr) map[netip.Addr]bid {
	bids := map[netip.Addr]bid{s.plan.Own: {s.plan.Ranks[address], s.held[address] != nil}}
	for _, peer := range s.plan.Peers {
		if last := s.peers[peer]; time.Since(last.at) < s.Silence && last.Bids[address].Rank != Unable {
			bids[peer] = last.Bids[address]
		}
	}
	return bids
}

func (s *Speaker) round() (err error) {
	for address := range s.held {
		if !shouldHold(address, s.plan.Own, s.bidsFor(address)) {
			err = errors.Join(err, s.Link.Release(address))
			delete(s.held, address)
		}
	}
	// A node that has just started first listens for who holds what.
	isUnheard := func(peer netip.Addr) bool { return s.peers[peer].at.IsZero() }
	if time.Since(s.started) < s.Silence && slices.ContainsFunc(s.plan.Peers, isUnheard) {
		return err
	}
	for address := range s.plan.Ranks {
		if bids := s.bidsFor(address); shouldHold(address, s.plan.Own, bids) {
			err = errors.Join(err, s.hold(address, bids))
		}
	}
	return err
}

func (s *Speaker) hold(address netip.Addr, bids map[netip.Addr]bid) error {
	life := ownLife
	if len(bids) > 1 {
		life = s.Silence + time.Second // If the agent dies, the kernel lets go about when a peer takes over.
	}
	if err := s.Link.Hold(address, life); err != nil {
		delete(s.held, address)
		return err
	}
	h := cmp.Or(s.held[address], new(holding))
	s.held[address] = h
	for node, other := range bids {
		if node != s.plan.Own && other.Holds {
			h.announced = 0
		}
	}
	if h.announced >= announcements && time.Since(h.announcedAt) < idleEvery {
		return nil
	}
	h.announced, h.announcedAt = h.announced+1, time.Now()
	return s.Link.Announce(address)
}

func (s *Speaker) allAnnounced() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(s.held)),
		func(h *holding) bool { return h.announced < announcements })
}

func (s *Speaker) heartbeat() heartbeat {
	beat := heartbeat{Format: heartbeatFormat, Bids: map[netip.Addr]bid{}}
	for address, rank := range s.plan.Ranks {
		beat.Bids[address] = bid{rank, s.held[address] != nil}
	}
	return beat
}

func (s *Speaker) send(socket Socket, beat heartbeat) {
	data, _ := json.Marshal(beat) // These are plain structs.
	for _, peer := range s.plan.Peers {
		_, _ = socket.WriteToUDPAddrPort(data, netip.AddrPortFrom(peer, HeartbeatPort)) // A peer may be off.
	}
}

func (s *Speaker) handOver(socket Socket) {
	s.send(socket, heartbeat{Format: heartbeatFormat})
	for address := range s.held {
		if len(s.bidsFor(address)) > 1 {
			_ = s.Link.Release(address) // Its lifetime ends in a few seconds anyway.
		}
	}
}
