//go:build linux

package controlplane

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
)

// While a pod runs without an election, the node reserves the pod's Lease, so that the pod of a control plane that joins
// doesn't act beside it. A candidate waits for a Lease's whole duration from when it first sees it, so a reservation
// needs no renewal.
const (
	reservationPrefix = "monok8s-without-election_"
	reservationTime   = 3 * time.Minute
)

// Leases runs the controller manager and the scheduler of a cluster's only control plane without elections, and with
// them once there is another.
type Leases struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	API     *kubeapi.Connection
	Etcd    *Etcd
	Kubelet *Kubelet
	Lock    Lock

	// synced has the pods' elections when their Leases were last brought in line with them.
	synced []kubeadm.Election
}

// Prepare is the step that turns the elections off for a new cluster, before its pods first start.
func (l *Leases) Prepare(ctx context.Context) error {
	record, err := l.Host.State().Journal().Load()
	if err != nil || record.Joins || record.EtcdHasData() {
		return err
	}
	return l.Cluster().SetElections(ctx, kubeadm.ElectionOff)
}

// Start is the step that gets the two pods to work once the API server is ready, and starts following etcd's members.
// A control plane is such a member before its other pods can work.
func (l *Leases) Start(ctx context.Context) error {
	l.freeFromLastBoot(ctx)
	l.Host.Tasks.StartLoop(tasks.Loop{
		Name: "turning leader election on or off", Run: l.follow, Every: 10 * time.Second, StartNow: true,
		Retry: retry.Backoff{First: 2 * time.Second, Max: time.Minute},
		Grace: l.Cluster().Timeout(2 * time.Minute), Downtime: l.Host.UpgradeUnderWay,
	})
	return l.endCrashBackoff(ctx)
}

// freeFromLastBoot spares a lone node's pods that do elect the wait for their Leases. It ignores a failure, because a
// Lease also expires by itself.
func (l *Leases) freeFromLastBoot(ctx context.Context) {
	for _, pod := range kubeadm.ElectedPods {
		if l.Host.State().Journal().HasOthers() || l.Cluster().Election(pod) == kubeadm.ElectionOff {
			continue
		}
		_ = l.free(ctx, pod, func(lease coordinationv1.LeaseSpec) bool {
			if lease.RenewTime == nil {
				return false
			}
			// After a power cut, the clock may be behind. If it misleads, a leader that runs takes its Lease again.
			age := time.Since(lease.RenewTime.Time)
			return age > l.Host.Uptime() || age < 0
		})
	}
}

// endCrashBackoff is for an API server that was slow to start. Without an election, the controller manager waits for that
// only 10 s, and then exits. The kubelet pauses for up to five minutes between its starts, but a new kubelet doesn't.
func (l *Leases) endCrashBackoff(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	const pod = state.ControllerManagerPod
	if l.Cluster().Election(pod) != kubeadm.ElectionOff ||
		!errors.Is(l.Kubelet.Runtime.Client().StaticPodRuns(ctx, pod), cri.ErrCrashing) {
		return nil
	}
	return l.Lock.DoIfFree(func() error {
		l.Kubelet.Stop()
		return l.Kubelet.Start()
	})
}

// follow never waits for the lock, because an upgrade or a change of settings that holds it may be waiting for a leader.
func (l *Leases) follow(ctx context.Context) (err error) {
	if _, due := l.due(); due {
		err = l.Lock.DoIfFree(func() error { return l.change(ctx) })
	}
	return errors.Join(err, l.sync(ctx, l.elections()))
}

// alone reports whether the node is etcd's only member. Until etcd has been asked, it goes by the journal.
func (l *Leases) alone() bool {
	if members := l.Etcd.Members(); members != nil {
		return len(members) == 1
	}
	record, err := l.Host.State().Journal().Load()
	return err == nil && !record.Joins && len(record.Peers) == 0
}

// elections returns what the manifests of kubeadm.ElectedPods say.
func (l *Leases) elections() (elections []kubeadm.Election) {
	cluster := l.Cluster()
	for _, pod := range kubeadm.ElectedPods {
		elections = append(elections, cluster.Election(pod))
	}
	return elections
}

// electionsSetTo returns what the manifests would say after a change.
func (l *Leases) electionsSetTo(to kubeadm.Election) []kubeadm.Election {
	elections := l.elections()
	for i := range elections {
		if elections[i] != kubeadm.ElectionFixed {
			elections[i] = to
		}
	}
	return elections
}

// due returns what the elections should be, and whether they must change now.
func (l *Leases) due() (to kubeadm.Election, due bool) {
	switch {
	case l.Etcd.Members() == nil:
		return to, false
	case !l.alone():
		return kubeadm.ElectionOn, slices.Contains(l.elections(), kubeadm.ElectionOff)
	}
	// The release that a trial falls back to may not know how to turn them on again.
	return kubeadm.ElectionOff,
		slices.Contains(l.elections(), kubeadm.ElectionOn) && !l.Host.UpgradeUnderWay() && !l.Host.Updater().Trial()
}

func (l *Leases) change(ctx context.Context) error {
	to, due := l.due()
	if !due {
		return nil
	}
	if to == kubeadm.ElectionOff {
		// No pod is stopped for a change that a full disk would prevent, or before its Lease is reserved.
		if err := l.Cluster().Repair().SaveGoodFiles(); err != nil {
			return err
		}
		if err := l.sync(ctx, l.electionsSetTo(to)); err != nil {
			return err
		}
		l.synced = nil // A scheduler that stops empties its Lease, whoever holds that.
	}
	if err := errors.Join(l.set(ctx, to), l.Kubelet.Start()); err != nil {
		return err
	}
	if to == kubeadm.ElectionOn {
		l.Host.Say("The cluster has another control plane, so this one now takes part in leader election")
	}
	return nil
}

func (l *Leases) set(ctx context.Context, to kubeadm.Election) error {
	if err := l.Cluster().SetElections(ctx, to); err != nil {
		return err
	}
	return l.Cluster().Repair().SaveGoodFiles()
}

// PrepareShutdown turns the elections on if the next boot is of a release that never would. That release frees no
// reservation either, so if that fails here, the pods are better left without elections.
func (l *Leases) PrepareShutdown() error {
	on := l.electionsSetTo(kubeadm.ElectionOn)
	if next, known := l.Host.NextRelease(); !known || next.Formats.Elections > 0 || !slices.Contains(on, kubeadm.ElectionOn) {
		return nil
	}
	if l.API.Admin() == nil {
		return errors.New("the API server has not started")
	}
	ctx, cancel := context.WithTimeout(context.Background(), l.Cluster().Timeout(30*time.Second))
	defer cancel()
	if err := l.sync(ctx, on); err != nil {
		return err
	}
	return l.set(ctx, kubeadm.ElectionOn)
}

// sync reserves the Lease of each pod without an election, and frees the reservations of the others.
func (l *Leases) sync(ctx context.Context, elections []kubeadm.Election) (err error) {
	if slices.Equal(elections, l.synced) {
		return nil
	}
	own := reservationPrefix + l.API.NodeName()
	for i, pod := range kubeadm.ElectedPods {
		if elections[i] == kubeadm.ElectionOff {
			err = errors.Join(err, l.reserve(ctx, pod, own))
			continue
		}
		err = errors.Join(err, l.free(ctx, pod, func(lease coordinationv1.LeaseSpec) bool {
			// A restored backup may have the reservation of a node with another name.
			return *lease.HolderIdentity == own || l.alone() && strings.HasPrefix(*lease.HolderIdentity, reservationPrefix)
		}))
	}
	if err != nil {
		elections = nil
	}
	l.synced = elections
	return err
}

func (l *Leases) reserve(ctx context.Context, name, holder string) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	leases, now := l.API.Admin().Leases(metav1.NamespaceSystem), metav1.NowMicro()
	spec := coordinationv1.LeaseSpec{
		HolderIdentity: &holder, LeaseDurationSeconds: new(int32(reservationTime.Seconds())), AcquireTime: &now, RenewTime: &now,
	}
	lease, err := leases.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec},
			metav1.CreateOptions{})
	} else if err == nil && (lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity != holder) {
		lease.Spec = spec
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return err
}

// free takes a Lease from its holder, if it has one and stale says so.
func (l *Leases) free(ctx context.Context, name string, stale func(coordinationv1.LeaseSpec) bool) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	leases := l.API.Admin().Leases(metav1.NamespaceSystem)
	lease, err := leases.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil || lease.Spec.HolderIdentity == nil || !stale(lease.Spec) {
		return err
	}
	lease.Spec.HolderIdentity = nil
	_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	return err
}
