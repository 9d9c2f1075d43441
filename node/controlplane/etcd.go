//go:build linux

package controlplane

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/upgrade/turn"
)

// Etcd owns this control plane's view of etcd's members.
type Etcd struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster

	members atomic.Pointer[[]v1alpha1.EtcdMember]
}

// Watch is the step that reads the members, and keeps reading them.
func (e *Etcd) Watch(ctx context.Context) error {
	if err := e.refresh(ctx); err != nil {
		return err
	}
	every := e.Cluster().Timeout(10 * time.Second)
	e.Host.Tasks.StartLoop(tasks.Loop{
		Name: "asking etcd for its members", Run: e.refresh, Every: every, Retry: retry.Every(every), Grace: 3 * every,
		Downtime: e.Host.Updater().HandingOver,
	})
	return nil
}

// refresh keeps the last view if it fails.
func (e *Etcd) refresh(ctx context.Context) error {
	member := e.Cluster().Etcd()
	peers, err := member.Members(ctx)
	if err != nil {
		return err
	}
	e.members.Store(new(MembersOf(peers)))
	return e.Host.State().Journal().SetPeers(member.OtherAddresses(peers))
}

// Members returns the last view. It is nil on a worker, and until Watch has succeeded.
func (e *Etcd) Members() []v1alpha1.EtcdMember {
	if members := e.members.Load(); members != nil {
		return *members
	}
	return nil
}

// MembersOf returns etcd's members as a MonoKSConfig's status lists them.
func MembersOf(peers []etcd.Peer) (members []v1alpha1.EtcdMember) {
	for _, p := range peers {
		members = append(members, v1alpha1.EtcdMember{Name: p.Name, Healthy: p.Healthy, Learner: p.Learner})
	}
	return members
}

// MayGoDown returns nil if etcd keeps its quorum without this node. It writes nothing, so any process may call it.
func MayGoDown(ctx context.Context, cluster kubeadm.Cluster) error {
	if cluster.IsWorker() {
		return nil
	}
	peers, err := cluster.Etcd().Members(ctx)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		return turn.KeepsQuorum(MembersOf(peers), cluster.Spec.NodeName)
	case errors.Is(err, etcd.ErrNotRunning): // The others do without it already.
		return nil
	case len(cluster.Root.Journal().Peers()) == 0: // There are no others.
		return nil
	}
	return fmt.Errorf("etcd doesn't say whether it keeps its quorum without this node: %w", err)
}
