package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/etcd"
)

// etcdVotes stands in the journal once the node's member has been promoted.
const etcdVotes = "etcd-votes"

// JoinEtcd makes the node a member of its cluster's etcd, and starts the kubelet on the way.
//
// kubeadm's own phase promotes the member before its manifest is on the disk, and needs
// the API to run again: a power cut could leave a cluster of two without a quorum for
// good. Here a member that has no vote yet is thrown away and made again, and one that
// may have a vote needs nothing but its own disk.
func (c Cluster) JoinEtcd(ctx context.Context, startKubelet func() error) error {
	ctx, cancel := context.WithTimeout(ctx, c.Patience(3*time.Minute))
	defer cancel()
	if err := c.once(etcdStarted, func() error { return c.startLearner(ctx, startKubelet) }); err != nil {
		return err
	}
	if err := c.once(etcdPhase.name, func() error { return nil }); err != nil {
		return err
	}
	return c.once(etcdVotes, func() error {
		if err := startKubelet(); err != nil {
			return err
		}
		r, err := journalAt(c.Root).Load()
		if err != nil {
			return err
		}
		err = retry.Every(500*time.Millisecond).Do(ctx, func() error { return c.Etcd().Promote(ctx, r.Peers) })
		if errors.Is(err, etcd.ErrNoMember) {
			return errors.Join(err, c.forget(etcdStarted))
		}
		return err
	})
}

func (c Cluster) startLearner(ctx context.Context, startKubelet func() error) error {
	peers, err := c.findPeers(ctx)
	if err != nil {
		return err
	}
	if c.exists(manifestOf(etcdPod)) {
		if err := c.StopPod(ctx, etcdPod); err != nil {
			return err
		}
	}
	if err := errors.Join(durable.RemoveAll(c.path(manifestOf(etcdPod))), c.Etcd().Wipe()); err != nil {
		return err
	}
	initial, err := c.Etcd().AddAsLearner(ctx, peers)
	if err != nil {
		return fmt.Errorf("joining etcd: %w", err)
	}
	c.etcdArgs = []arg{{"initial-cluster", initial}, {"initial-cluster-state", "existing"}}
	for _, part := range []func() error{
		func() error { return c.run(ctx, etcdPhase) },
		startKubelet,
		func() error {
			return retry.Every(500*time.Millisecond).Do(ctx, func() error { return c.Etcd().Runs(ctx) })
		},
		func() error { return durable.SyncTree(c.path(etcdDir)) },
	} {
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

// EtcdPeers returns the addresses of the members other than this node's, sorted.
func (c Cluster) EtcdPeers(members []etcd.Peer) (peers []string) {
	for _, m := range members {
		if m.Address != c.Spec.APIServerAdvertiseAddress {
			peers = append(peers, m.Address)
		}
	}
	slices.Sort(peers)
	return peers
}
