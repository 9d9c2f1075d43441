//go:build linux

package controlplane

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
)

// workProof finds the wrong settings that let the control plane's processes run for a while.
type workProof struct {
	root  state.Root
	admin *kube.Client
	node  string

	// firstRenewal has each Lease's time of renewal at the first check.
	firstRenewal map[string]time.Time
}

func (w *workProof) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	for _, pod := range kubeadm.ElectedPods {
		if err := w.hasLeader(ctx, pod); err != nil {
			return err
		}
	}
	// The kubelet's probes have no credential, and it kills an API server that refuses them.
	pod, err := w.admin.Pods(metav1.NamespaceSystem).Get(ctx, state.APIServerPod+"-"+w.node, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err == nil && !kube.IsReady(pod) {
		return fmt.Errorf("%s fails the kubelet's probes", state.APIServerPod)
	}
	return err
}

// hasLeader is needed because a server reads most of its settings only once it is elected.
func (w *workProof) hasLeader(ctx context.Context, pod string) error {
	manifest, err := os.ReadFile(w.root.Path(state.Manifest(pod)))
	if err != nil || slices.Contains(state.CommandIn(manifest), "--leader-elect=false") {
		return err
	}
	lease, err := w.admin.Leases(metav1.NamespaceSystem).Get(ctx, pod, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	if s := lease.Spec; s.RenewTime != nil && s.AcquireTime != nil && s.LeaseDurationSeconds != nil {
		if w.firstRenewal == nil {
			w.firstRenewal = map[string]time.Time{}
		}
		if _, seen := w.firstRenewal[pod]; !seen {
			w.firstRenewal[pod] = s.RenewTime.Time
		}
		led := s.RenewTime.Sub(s.AcquireTime.Time)
		if !s.RenewTime.Time.Equal(w.firstRenewal[pod]) && led >= time.Duration(*s.LeaseDurationSeconds)*time.Second/3 {
			return nil
		}
	}
	return fmt.Errorf("no %s stays the leader; its pod's log says why", pod)
}
