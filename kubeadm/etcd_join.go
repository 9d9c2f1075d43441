package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/state"
)

// etcdPoll is how often a wait for etcd asks again.
var etcdPoll = retry.Every(500 * time.Millisecond)

// Etcd makes the node a member of its cluster's etcd, and starts the kubelet on the way.
//
// kubeadm's own phase promotes the member before its manifest is on the disk, and can't be repeated without the API.
// So a power cut could leave a cluster of two without a quorum for good. Here, a member that has no vote yet is
// thrown away and made again, and a member that may have a vote needs nothing but its own disk.
func (j Join) Etcd(ctx context.Context, startKubelet func() error) error {
	ctx, cancel := context.WithTimeout(ctx, j.cluster.Timeout(3*time.Minute))
	defer cancel()
	for _, p := range []phase{
		{name: state.PhaseEtcdStarted, work: func(ctx context.Context) error { return j.startLearner(ctx, startKubelet) }},
		// startLearner has written the manifest. The phase is recorded so that it doesn't run after a restore.
		{name: state.PhaseEtcd, work: func(context.Context) error { return nil }},
		{name: state.PhaseEtcdVotes, work: func(ctx context.Context) error { return j.promote(ctx, startKubelet) }},
	} {
		if err := p.runOnce(ctx, j.cluster); err != nil {
			return err
		}
	}
	return nil
}

// startLearner discards any earlier attempt, and returns once a new learner runs and its data is on the disk.
func (j Join) startLearner(ctx context.Context, startKubelet func() error) error {
	c, data, manifest := j.cluster, etcd.DataOf(j.cluster.Root), state.Manifest(state.EtcdPod)
	peers, err := j.findPeers(ctx)
	if err != nil {
		return err
	}
	if c.Root.Exists(manifest) {
		if err := c.stopPod(ctx, state.EtcdPod); err != nil {
			return err
		}
	}
	if err := errors.Join(c.Root.Remove(manifest), data.Wipe()); err != nil {
		return err
	}
	members, err := c.Etcd().AddAsLearner(ctx, peers)
	if err != nil {
		return fmt.Errorf("joining etcd: %w", err)
	}
	write := phaseLists{c}.etcdManifest(arg{"initial-cluster", members}, arg{"initial-cluster-state", "existing"})
	return inOrder(
		func() error { return write.run(ctx, c.Root) },
		startKubelet,
		func() error { return etcdPoll.Do(ctx, func() error { return c.Etcd().Runs(ctx) }) },
		data.Sync,
	)
}

// promote gives the learner its vote. If the learner has been removed meanwhile, the next attempt starts a new one.
func (j Join) promote(ctx context.Context, startKubelet func() error) error {
	if err := startKubelet(); err != nil {
		return err
	}
	record, err := j.cluster.journal().Load()
	if err != nil {
		return err
	}
	err = etcdPoll.Do(ctx, func() error { return j.cluster.Etcd().Promote(ctx, record.Peers) })
	if errors.Is(err, etcd.ErrNoMember) {
		return errors.Join(err, j.cluster.journal().Forget(state.PhaseEtcdStarted))
	}
	return err
}

// findPeers asks the cluster where its other control planes are, and records them.
func (j Join) findPeers(ctx context.Context) (peers []string, err error) {
	c := j.cluster
	ctx, cancel := context.WithTimeout(ctx, c.Timeout(discoverTimeout))
	defer cancel()
	clients := c.API()
	clients.Address = c.Spec.APIServerEndpoint
	admin, err := clients.Admin()
	if err != nil {
		return nil, err
	}
	nodes, err := admin.Nodes().List(ctx, metav1.ListOptions{LabelSelector: kube.LabelControlPlane})
	if err != nil {
		return nil, j.explain(err)
	}
	for i := range nodes.Items {
		if address := kube.AddressOf(&nodes.Items[i]); address != "" && address != c.Spec.APIServerAdvertiseAddress {
			peers = append(peers, address)
		}
	}
	if peers == nil {
		return nil, errors.New("the cluster has no other control plane yet")
	}
	return peers, c.journal().SetPeers(peers)
}
