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

	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/host"
)

// While a pod runs without an election, the node reserves the pod's Lease, so that the pod of a control plane that joins
// doesn't act beside it. A candidate waits for a Lease's whole duration from when it first sees it, so a reservation
// needs no renewal.
const (
	reservationPrefix = "monok8s-without-election_"
	reservationTime   = 3 * time.Minute
)

// freeFromLastBoot spares a lone node's pods that do elect the wait for their Leases. It ignores a failure, because a
// Lease also expires by itself.
func (e *Elections) freeFromLastBoot(ctx context.Context) {
	if e.Host.State().Journal().HasOthers() {
		return
	}
	for _, pod := range kubeadm.ElectedPods {
		if e.Cluster().Election(pod) == kubeadm.ElectionOff {
			continue
		}
		_ = e.free(ctx, pod, func(lease coordinationv1.LeaseSpec) bool {
			if lease.RenewTime == nil {
				return false
			}
			// After a power cut, the clock may be behind. If it misleads, a leader that runs takes its Lease again.
			age := time.Since(lease.RenewTime.Time)
			return age > e.Host.Uptime() || age < 0
		})
	}
}

// sync reserves the Lease of each pod without an election, and frees the reservations of the others.
func (e *Elections) sync(ctx context.Context, elections []kubeadm.Election) (err error) {
	if slices.Equal(elections, e.synced) {
		return nil
	}
	own := reservationPrefix + e.API.NodeName()
	for i, pod := range kubeadm.ElectedPods {
		if elections[i] == kubeadm.ElectionOff {
			err = errors.Join(err, e.reserve(ctx, pod, own))
			continue
		}
		err = errors.Join(err, e.free(ctx, pod, func(lease coordinationv1.LeaseSpec) bool {
			// A restored backup may have the reservation of a node with another name.
			return *lease.HolderIdentity == own || e.alone() && strings.HasPrefix(*lease.HolderIdentity, reservationPrefix)
		}))
	}
	if err != nil {
		elections = nil
	}
	e.synced = elections
	return err
}

func (e *Elections) reserve(ctx context.Context, name, holder string) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	leases, now := e.API.Admin().Leases(metav1.NamespaceSystem), metav1.NowMicro()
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
func (e *Elections) free(ctx context.Context, name string, stale func(coordinationv1.LeaseSpec) bool) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	leases := e.API.Admin().Leases(metav1.NamespaceSystem)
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
