//go:build linux

package controlplane

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
)

// Leases spares a lone node's controller manager and scheduler the wait for the Leases of the last boot.
type Leases struct {
	Host *host.Host
	API  *kubeapi.Connection
}

// Release is the step that frees them. It ignores a failure, because a Lease also expires by itself.
func (l *Leases) Release(ctx context.Context) error {
	if l.Host.State().Journal().HasOthers() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	leases := l.API.Admin().Leases(metav1.NamespaceSystem)
	for _, name := range []string{state.ControllerManagerPod, state.SchedulerPod} {
		lease, err := leases.Get(ctx, name, metav1.GetOptions{})
		if err != nil || lease.Spec.RenewTime == nil || lease.Spec.HolderIdentity == nil {
			continue
		}
		// After a power cut, the clock may be behind. If it misleads, a leader that runs takes its Lease again.
		if age := time.Since(lease.Spec.RenewTime.Time); age > l.Host.Uptime() || age < 0 {
			lease.Spec.HolderIdentity = nil
			_, _ = leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
	}
	return nil
}
