//go:build linux

package node

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/upgrade/turn"
)

// watchEtcd keeps the node's view of etcd's members, for its mirror and its journal.
func (n *node) watchEtcd(ctx context.Context) error {
	if err := n.lookAtEtcd(ctx); err != nil {
		return err
	}
	n.background.Go(func() {
		for retry.Sleep(ctx, n.patience(10*time.Second)) == nil {
			if err := n.lookAtEtcd(ctx); err != nil {
				slog.Debug("looking at etcd", "cause", err) // The last view stays: the API is down with it.
			}
		}
	})
	return nil
}

func (n *node) lookAtEtcd(ctx context.Context) error {
	cluster := n.cluster.Load()
	peers, err := cluster.Etcd().Members(ctx)
	if err != nil {
		return err
	}
	n.members.Store(new(membersOf(peers)))
	return cluster.Root.Journal().SetPeers(cluster.Etcd().OtherAddresses(peers))
}

func membersOf(peers []etcd.Peer) (members []v1alpha1.EtcdMember) {
	for _, p := range peers {
		members = append(members, v1alpha1.EtcdMember{Name: p.Name, Healthy: p.Healthy, Learner: p.Learner})
	}
	return members
}

// mayGoDown writes nothing, as a hand-over asks too. A member that doesn't run is no loss.
func (n *node) mayGoDown(ctx context.Context) error {
	if n.isWorker() {
		return nil
	}
	peers, _ := n.cluster.Load().Etcd().Members(ctx)
	return cmp.Or(ctx.Err(), turn.KeepsQuorum(membersOf(peers), n.name()))
}
