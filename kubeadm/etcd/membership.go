package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"monok8s.io/monok8s/internal/retry"
)

// ErrNoMember means that the cluster doesn't list this node's member.
var ErrNoMember = errors.New("it is not a member of etcd")

// Peer is one member, as the cluster lists it.
type Peer struct {
	// Name is the member's Address until the member has started.
	Name, Address    string
	Learner, Healthy bool

	id  uint64
	url string
}

// Members returns the members that this member knows, sorted by name, with the health of each.
func (m Member) Members(ctx context.Context) ([]Peer, error) {
	peers, _, err := m.list(ctx, []string{loopback}, localView)
	m.checkHealth(ctx, peers)
	return peers, err
}

// OtherAddresses returns the sorted addresses of the members other than this one.
func (m Member) OtherAddresses(members []Peer) (addresses []string) {
	for _, p := range members {
		if !m.is(p) {
			addresses = append(addresses, p.Address)
		}
	}
	slices.Sort(addresses)
	return addresses
}

func (m Member) is(p Peer) bool { return p.Address == m.Address }

func (m Member) checkHealth(ctx context.Context, peers []Peer) {
	var calls sync.WaitGroup
	for i, p := range peers {
		calls.Go(func() {
			reply, err := m.statusAt(ctx, p.Address)
			peers[i].Healthy = err == nil && reply.Header.MemberId == p.id && reply.Leader != 0 &&
				len(slices.DeleteFunc(reply.Errors, isFullAlarm)) == 0
		})
	}
	calls.Wait()
}

// A view says whether a list of members needs a quorum.
type view bool

const localView, agreedView view = false, true

// list returns the members according to the first of hosts that answers, and that host.
func (m Member) list(ctx context.Context, hosts []string, v view) (peers []Peer, host string, err error) {
	host, err = firstToAnswer(hosts, func(host string) error {
		return m.callCluster(ctx, host, func(ctx context.Context, cluster etcdserverpb.ClusterClient) error {
			reply, err := cluster.MemberList(ctx, &etcdserverpb.MemberListRequest{Linearizable: v == agreedView})
			peers = peersOf(reply.GetMembers())
			return err
		})
	})
	return peers, host, err
}

func firstToAnswer(hosts []string, ask func(host string) error) (string, error) {
	err := errors.New("no other member is known")
	for _, host := range hosts {
		if err = ask(host); err == nil {
			return host, nil
		}
	}
	return "", fmt.Errorf("etcd doesn't answer at %s: %w", strings.Join(hosts, ", "), err)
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

type clusterCall func(context.Context, etcdserverpb.ClusterClient) error

func (m Member) callCluster(ctx context.Context, host string, call clusterCall) error {
	return m.call(ctx, host, func(ctx context.Context, conn Conn) error {
		return call(ctx, etcdserverpb.NewClusterClient(conn))
	})
}

func (m Member) remove(ctx context.Context, host string, p Peer) error {
	return m.callCluster(ctx, host, func(ctx context.Context, cluster etcdserverpb.ClusterClient) error {
		_, err := cluster.MemberRemove(ctx, &etcdserverpb.MemberRemoveRequest{ID: p.id})
		return err
	})
}

// Remove takes another member out of the cluster, if the cluster lists it.
func (m Member) Remove(ctx context.Context, name string) error {
	peers, _, err := m.list(ctx, []string{loopback}, agreedView)
	i := slices.IndexFunc(peers, func(p Peer) bool { return p.Name == name })
	if i < 0 {
		return err
	} else if m.is(peers[i]) {
		return errors.New("a member doesn't remove itself")
	}
	return m.remove(ctx, loopback, peers[i])
}

// UpdateAddress makes the cluster list this member at Address. It does nothing if there are other members.
func (m Member) UpdateAddress(ctx context.Context) error {
	peers, _, err := m.list(ctx, []string{loopback}, agreedView)
	if err != nil || len(peers) != 1 || m.is(peers[0]) {
		return err
	}
	update := &etcdserverpb.MemberUpdateRequest{ID: peers[0].id, PeerURLs: []string{peerURL(m.Address)}}
	return m.callCluster(ctx, loopback, func(ctx context.Context, cluster etcdserverpb.ClusterClient) error {
		_, err := cluster.MemberUpdate(ctx, update)
		return err
	})
}

// AddAsLearner asks one of hosts to add this member, which must have no data, and returns its --initial-cluster.
// An earlier member at the same address can't be running, so it is removed.
func (m Member) AddAsLearner(ctx context.Context, hosts []string) (initialCluster string, err error) {
	peers, host, err := m.list(ctx, hosts, agreedView)
	if err != nil {
		return "", err
	}
	if i := slices.IndexFunc(peers, m.is); i >= 0 {
		if err := m.remove(ctx, host, peers[i]); err != nil {
			return "", fmt.Errorf("removing the earlier member at %s: %w", m.Address, err)
		}
		peers = slices.Delete(peers, i, i+1)
	}
	m.checkHealth(ctx, peers)
	if err := checkCanAdd(m.Name, peers); err != nil {
		return "", err
	}
	var entries []string
	add := &etcdserverpb.MemberAddRequest{PeerURLs: []string{peerURL(m.Address)}, IsLearner: true}
	err = m.callCluster(ctx, host, func(ctx context.Context, cluster etcdserverpb.ClusterClient) error {
		reply, err := cluster.MemberAdd(ctx, add)
		for _, p := range peersOf(reply.GetMembers()) {
			if m.is(p) {
				p.Name = m.Name
			}
			entries = append(entries, p.Name+"="+p.url)
		}
		return err
	})
	return strings.Join(entries, ","), err
}

// checkCanAdd returns why a member of that name can't join the peers, or nil.
func checkCanAdd(name string, peers []Peer) error {
	for _, p := range peers {
		remove := "run: ctl node remove " + p.Name
		switch {
		case p.Name == name:
			err := fmt.Errorf("its member %s is at %s; if that one is gone for good, %s", p.Name, p.Address, remove)
			return retry.Permanent(err)
		case p.Learner:
			return fmt.Errorf("%s is joining first; if it is gone for good, %s", p.Name, remove)
		case !p.Healthy:
			return fmt.Errorf("its member %s is down; bring it back, or %s", p.Name, remove)
		}
	}
	return nil
}

// Promote turns this member from a learner into a voter, unless it is one. etcd refuses until the learner has
// caught up.
func (m Member) Promote(ctx context.Context, hosts []string) error {
	peers, host, err := m.list(ctx, hosts, agreedView)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(peers, m.is)
	if i < 0 {
		return retry.Permanent(ErrNoMember)
	} else if !peers[i].Learner {
		return nil
	}
	return m.callCluster(ctx, host, func(ctx context.Context, cluster etcdserverpb.ClusterClient) error {
		_, err := cluster.MemberPromote(ctx, &etcdserverpb.MemberPromoteRequest{ID: peers[i].id})
		return err
	})
}
