//go:build linux

package controlplane

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/upgrade/turn"
)

// quietTime is how long no node must have been upgraded before the elections are turned off. While the controller manager
// restarts, Services still lead to the pods that a drain stops. And one drain often follows another.
const quietTime = 2 * time.Minute

// restartTime is how long the node keeps its turn after it has turned the elections off, so that no drain begins before
// the new controller manager works.
const restartTime = time.Minute

// Elections runs the controller manager and the scheduler of a cluster's only control plane without elections, and with
// them once there is another.
type Elections struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	API     *kubeapi.Connection
	Etcd    *Etcd
	Kubelet *Kubelet
	Turn    Turn
	Lock    Lock

	// synced has the pods' elections when their Leases were last brought in line with them.
	synced []kubeadm.Election
	// quietSince is since when the elections could have been turned off. It is zero while they can't.
	quietSince time.Time
	// turnEnds is when the node releases its turn. It is zero while the node has none.
	turnEnds time.Time
}

// Prepare is the step that turns the elections off for a new or restored cluster, before its pods first start.
func (e *Elections) Prepare(ctx context.Context) error {
	record, err := e.Host.State().Journal().Load()
	restored := record.Restored && !e.Host.PodsMayRun() && !e.Host.Updater().Trial()
	if err != nil || record.Joins || record.EtcdHasData() && !restored {
		return err
	}
	return e.Cluster().SetElections(ctx, kubeadm.ElectionOff)
}

// Start is the step that frees the two pods' Leases once the API server is ready, and starts following etcd's members.
// A control plane is such a member before its other pods can work.
func (e *Elections) Start(ctx context.Context) error {
	e.freeFromLastBoot(ctx)
	if e.alone() && e.Host.State().Journal().HasOthers() {
		e.keepTurn() // The last agent may have ended in its turn.
	}
	e.Host.Tasks.StartLoop(tasks.Loop{
		Name: "turning leader election on or off", Run: e.follow, Every: 10 * time.Second, StartNow: true,
		Retry: retry.Backoff{First: 2 * time.Second, Max: time.Minute},
		Grace: e.Cluster().Timeout(2 * time.Minute), Downtime: e.Host.UpgradeUnderWay,
	})
	return nil
}

// follow never waits for the lock, because an upgrade or a change of settings that holds it may be waiting for a leader.
func (e *Elections) follow(ctx context.Context) (err error) {
	elections := e.current()
	if _, due := e.due(elections); due {
		err = e.Lock.DoIfFree(func() error { return e.change(ctx) })
		elections = e.current()
	} else {
		e.quietSince = time.Time{}
	}
	return errors.Join(err, e.sync(ctx, elections), e.endTurn(ctx))
}

func (e *Elections) keepTurn() { e.turnEnds = time.Now().Add(e.Cluster().Timeout(restartTime)) }

// endTurn leaves the turn to a change of settings that holds the lock, because a node has only one claim.
func (e *Elections) endTurn(ctx context.Context) error {
	if e.turnEnds.IsZero() || time.Now().Before(e.turnEnds) {
		return nil
	}
	return e.Lock.DoIfFree(func() error {
		err := e.Turn.Release(ctx)
		if err == nil {
			e.turnEnds = time.Time{}
		}
		return err
	})
}

// alone reports whether the node is etcd's only member. Until etcd has been asked, it goes by the journal.
func (e *Elections) alone() bool {
	if members := e.Etcd.Members(); members != nil {
		return len(members) == 1
	}
	record, err := e.Host.State().Journal().Load()
	return err == nil && !record.Joins && len(record.Peers) == 0
}

// current returns what the manifests of kubeadm.ElectedPods say.
func (e *Elections) current() (elections []kubeadm.Election) {
	cluster := e.Cluster()
	for _, pod := range kubeadm.ElectedPods {
		elections = append(elections, cluster.Election(pod))
	}
	return elections
}

// afterChange returns what the manifests would say after a change.
func (e *Elections) afterChange(to kubeadm.Election) []kubeadm.Election {
	elections := e.current()
	for i := range elections {
		if elections[i] != kubeadm.ElectionFixed {
			elections[i] = to
		}
	}
	return elections
}

// due returns what the elections should be, and whether they must change now.
func (e *Elections) due(now []kubeadm.Election) (to kubeadm.Election, due bool) {
	switch {
	case e.Etcd.Members() == nil:
		return to, false
	case !e.alone():
		return kubeadm.ElectionOn, slices.Contains(now, kubeadm.ElectionOff)
	}
	// The release that a trial falls back to may not know how to turn them on again.
	return kubeadm.ElectionOff, slices.Contains(now, kubeadm.ElectionOn) && !e.Host.UpgradeUnderWay() && !e.Host.Updater().Trial()
}

func (e *Elections) change(ctx context.Context) error {
	to, due := e.due(e.current())
	if !due {
		return nil
	}
	if to == kubeadm.ElectionOff {
		return e.turnOffIfQuiet(ctx)
	}
	if err := errors.Join(e.set(ctx, to), e.Kubelet.Start()); err != nil {
		return err
	}
	e.Host.Say("The cluster has another control plane, so this one now takes part in leader election")
	return nil
}

func (e *Elections) turnOffIfQuiet(ctx context.Context) error {
	upgrading, err := e.nodesAreUpgrading(ctx)
	if upgrading || err != nil || e.quietSince.IsZero() {
		e.quietSince = time.Now()
	}
	if time.Since(e.quietSince) < quietTime {
		return err
	}
	// No pod is stopped for a change that a full disk would prevent, or before its Lease is reserved.
	if err := e.Cluster().Repair().SaveGoodFiles(); err != nil {
		return err
	}
	if err := e.Turn.Take(ctx); err != nil {
		return err
	}
	defer e.keepTurn()
	if err := e.sync(ctx, e.afterChange(kubeadm.ElectionOff)); err != nil {
		return err
	}
	e.synced = nil // A scheduler that stops empties its Lease, whoever holds that.
	return errors.Join(e.set(ctx, kubeadm.ElectionOff), e.Kubelet.Start())
}

// nodesAreUpgrading reports whether a node is being drained, or soon may be.
func (e *Elections) nodesAreUpgrading(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	nodes, err := e.API.Admin().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	upgrades, err := e.API.Admin().Upgrades("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool {
		_, marked := turn.Marked.Get(&node)
		_, requested := turn.Requested.Get(&node)
		return marked || requested
	}) || slices.ContainsFunc(upgrades.Items, func(upgrade v1alpha1.OSUpgrade) bool {
		return upgrade.Status.Phase == v1alpha1.UpgradeAccepted || upgrade.Status.Phase == v1alpha1.UpgradeRollingOut
	}), nil
}

func (e *Elections) set(ctx context.Context, to kubeadm.Election) error {
	if err := e.Cluster().SetElections(ctx, to); err != nil {
		return err
	}
	return e.Cluster().Repair().SaveGoodFiles()
}

// PrepareShutdown turns the elections on if the next boot is of a release that never would. That release frees no
// reservation either, so if that fails here, the pods are better left without elections.
func (e *Elections) PrepareShutdown() error {
	on := e.afterChange(kubeadm.ElectionOn)
	if next, known := e.Host.NextRelease(); !known || next.Formats.Elections > 0 || !slices.Contains(on, kubeadm.ElectionOn) {
		return nil
	}
	if e.API.Admin() == nil {
		return errors.New("the API server has not started")
	}
	ctx, cancel := context.WithTimeout(context.Background(), e.Cluster().Timeout(30*time.Second))
	defer cancel()
	if err := e.sync(ctx, on); err != nil {
		return err
	}
	return e.set(ctx, kubeadm.ElectionOn)
}
