package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"monok8s.io/monok8s/internal/retry"
)

// callTimeout bounds a call to one member. A host that is off is known to be so in three seconds.
const callTimeout = 8 * time.Second

// ErrNoMember means that the cluster doesn't have the member.
var ErrNoMember = errors.New("it is not a member of etcd")

// Peer is one member, as the cluster lists it.
type Peer struct {
	// Name is its Address until it has started.
	Name, Address    string
	Learner, Healthy bool

	id  uint64
	url string
}

// at makes calls to the member at host.
func (m Member) at(ctx context.Context, host string, calls func(context.Context, *grpc.ClientConn) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := m.dial(host)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := calls(ctx, conn); err != nil {
		return errors.New(status.Convert(err).Message())
	}
	return nil
}

// Runs returns nil if the member answers, as it does once it has had a quorum since its start.
func (m Member) Runs(ctx context.Context) error {
	_, err := m.statusAt(ctx, loopback)
	if err != nil {
		return fmt.Errorf("etcd doesn't answer: %w", err)
	}
	return nil
}

// DataVersion returns the version of etcd whose format the first of hosts that answers has, or "".
// That rises once every member runs a later one.
func (m Member) DataVersion(ctx context.Context, hosts []string) string {
	for _, host := range hosts {
		if reply, err := m.statusAt(ctx, host); err == nil {
			return reply.StorageVersion
		}
	}
	return ""
}

func (m Member) statusAt(ctx context.Context, host string) (reply *etcdserverpb.StatusResponse, err error) {
	err = m.at(ctx, host, func(ctx context.Context, conn *grpc.ClientConn) error {
		reply, err = etcdserverpb.NewMaintenanceClient(conn).Status(ctx, &etcdserverpb.StatusRequest{})
		return err
	})
	return reply, err
}

// Members returns the cluster as this member has it, by name, and asks each how it is.
func (m Member) Members(ctx context.Context) ([]Peer, error) {
	peers, _, err := m.list(ctx, []string{loopback}, false)
	m.probe(ctx, peers)
	return peers, err
}

func (m Member) probe(ctx context.Context, peers []Peer) {
	var asking sync.WaitGroup
	for i := range peers {
		asking.Go(func() {
			reply, err := m.statusAt(ctx, peers[i].Address)
			peers[i].Healthy = err == nil && reply.Header.MemberId == peers[i].id && reply.Leader != 0 && len(reply.Errors) == 0
		})
	}
	asking.Wait()
}

// list asks the first of hosts that answers, and returns that one too. With agreed, it must have a quorum.
func (m Member) list(ctx context.Context, hosts []string, agreed bool) (peers []Peer, host string, err error) {
	err = errors.New("no other member is known")
	for _, host = range hosts {
		err = m.at(ctx, host, func(ctx context.Context, conn *grpc.ClientConn) error {
			reply, err := etcdserverpb.NewClusterClient(conn).MemberList(ctx, &etcdserverpb.MemberListRequest{Linearizable: agreed})
			peers = peersOf(reply.GetMembers())
			return err
		})
		if err == nil {
			return peers, host, nil
		}
	}
	return nil, "", fmt.Errorf("etcd doesn't answer at %s: %w", strings.Join(hosts, ", "), err)
}

func peersOf(members []*etcdserverpb.Member) (peers []Peer) {
	for _, member := range members {
		p := Peer{Learner: member.IsLearner, id: member.ID}
		if len(member.PeerURLs) > 0 {
			p.url = member.PeerURLs[0]
		}
		if u, err := url.Parse(p.url); err == nil {
			p.Address = u.Hostname()
		}
		p.Name = cmp.Or(member.Name, p.Address)
		peers = append(peers, p)
	}
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Compare(a.Name, b.Name) })
	return peers
}

func (m Member) change(ctx context.Context, host string, call func(context.Context, etcdserverpb.ClusterClient) error) error {
	return m.at(ctx, host, func(ctx context.Context, conn *grpc.ClientConn) error {
		return call(ctx, etcdserverpb.NewClusterClient(conn))
	})
}

func (m Member) remove(ctx context.Context, host string, p Peer) error {
	return m.change(ctx, host, func(ctx context.Context, cluster etcdserverpb.ClusterClient) error {
		_, err := cluster.MemberRemove(ctx, &etcdserverpb.MemberRemoveRequest{ID: p.id})
		return err
	})
}

// Remove takes another member out of the cluster, if it is there.
func (m Member) Remove(ctx context.Context, name string) error {
	peers, _, err := m.list(ctx, []string{loopback}, true)
	i := slices.IndexFunc(peers, func(p Peer) bool { return p.Name == name })
	if i < 0 {
		return err
	} else if peers[i].Address == m.Address {
		return errors.New("a member doesn't remove itself")
	}
	return m.remove(ctx, loopback, peers[i])
}

// TakeAddress has a member that is alone list itself at its Address.
func (m Member) TakeAddress(ctx context.Context) error {
	peers, _, err := m.list(ctx, []string{loopback}, true)
	if err != nil || len(peers) != 1 || peers[0].Address == m.Address {
		return err
	}
	return m.change(ctx, loopback, func(ctx context.Context, cluster etcdserverpb.ClusterClient) error {
		_, err := cluster.MemberUpdate(ctx, &etcdserverpb.MemberUpdateRequest{ID: peers[0].id, PeerURLs: []string{m.peerURL()}})
		return err
	})
}

// AddAsLearner has one of hosts add this member, which must have no data, and returns its
// --initial-cluster. An earlier member at its address can't be running, and makes way.
func (m Member) AddAsLearner(ctx context.Context, hosts []string) (initial string, err error) {
	peers, host, err := m.list(ctx, hosts, true)
	if err != nil {
		return "", err
	}
	if i := slices.IndexFunc(peers, func(p Peer) bool { return p.Address == m.Address }); i >= 0 {
		if err := m.remove(ctx, host, peers[i]); err != nil {
			return "", fmt.Errorf("removing the earlier member at %s: %w", m.Address, err)
		}
		peers = slices.Delete(peers, i, i+1)
	}
	m.probe(ctx, peers)
	for _, p := range peers {
		switch {
		case p.Name == m.Name:
			return "", retry.Permanent(fmt.Errorf("its member %s is at %s; if that one is gone for good, run: ctl node remove %[1]s", p.Name, p.Address))
		case p.Learner:
			return "", fmt.Errorf("%s is joining first; if it is gone for good, run: ctl node remove %[1]s", p.Name)
		case !p.Healthy:
			return "", fmt.Errorf("its member %s is down; bring it back, or run: ctl node remove %[1]s", p.Name)
		}
	}
	var entries []string
	err = m.change(ctx, host, func(ctx context.Context, cluster etcdserverpb.ClusterClient) error {
		reply, err := cluster.MemberAdd(ctx, &etcdserverpb.MemberAddRequest{PeerURLs: []string{m.peerURL()}, IsLearner: true})
		for _, p := range peersOf(reply.GetMembers()) {
			if p.Address == m.Address {
				p.Name = m.Name
			}
			entries = append(entries, p.Name+"="+p.url)
		}
		return err
	})
	return strings.Join(entries, ","), err
}

// Promote gives this member its vote, unless it has it. That fails until it has caught up.
func (m Member) Promote(ctx context.Context, hosts []string) error {
	peers, host, err := m.list(ctx, hosts, true)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(peers, func(p Peer) bool { return p.Address == m.Address })
	if i < 0 {
		return retry.Permanent(ErrNoMember)
	} else if !peers[i].Learner {
		return nil
	}
	return m.change(ctx, host, func(ctx context.Context, cluster etcdserverpb.ClusterClient) error {
		_, err := cluster.MemberPromote(ctx, &etcdserverpb.MemberPromoteRequest{ID: peers[i].id})
		return err
	})
}

// FirstListening returns the first of hosts at which something has etcd's port for peers, or "".
func FirstListening(ctx context.Context, hosts []string) string {
	listens := make([]bool, len(hosts))
	var asking sync.WaitGroup
	for i, host := range hosts {
		asking.Go(func() {
			if conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", net.JoinHostPort(host, peerPort)); err == nil {
				listens[i] = conn.Close() == nil
			}
		})
	}
	asking.Wait()
	if i := slices.Index(listens, true); i >= 0 {
		return hosts[i]
	}
	return ""
}
