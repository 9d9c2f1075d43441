//go:build linux

package controlplane

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/containers"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
)

// Health checks that the node's Kubernetes works.
type Health struct {
	Host    *host.Host
	API     *kubeapi.Connection
	Runtime Runtime
}

// Probe returns nil if the Node is Ready, and runs its control plane or, on a worker, can start pods.
func (h *Health) Probe(ctx context.Context) error {
	if !h.Host.IsWorker() {
		if err := PodsAndServerReady(ctx, h.Runtime.Client(), h.API.Admin()); err != nil {
			return err
		}
		return h.API.NodeReady(ctx)
	}
	if err := h.API.NodeReady(ctx); err != nil {
		return err
	}
	return h.podsStart(ctx)
}

// podsStart is needed because a kubelet is Ready whether or not it can start any pod.
func (h *Health) podsStart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	if started, err := h.Runtime.Client().HasSandbox(ctx); started || err != nil {
		return err
	}
	pods, err := h.API.OwnPods(ctx)
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !kube.HasEnded(&pod) }) {
		return errors.New("no pod has started in this boot; see `ctl logs kubelet`")
	}
	return err
}

// PodsAndServerReady returns nil if each pod of the control plane runs, and its API server is ready.
func PodsAndServerReady(ctx context.Context, runtime containers.Client, admin *kube.Client) error {
	limited, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	for _, pod := range state.StaticPods {
		if err := runtime.StaticPodRuns(limited, pod); err != nil {
			return err
		}
		// This comes before the pods that may crash for lack of the API.
		if pod == state.APIServerPod {
			if err := kubeapi.ServerReady(ctx, admin); err != nil {
				return err
			}
		}
	}
	return nil
}

// Await waits until a check passes. It logs each new failure, since a hand-over that is killed leaves no other trace.
func Await(ctx context.Context, check func(context.Context) error) error {
	var logged string
	return retry.Backoff{First: 250 * time.Millisecond, Max: 2 * time.Second}.Do(ctx, func() error {
		err := check(ctx)
		if err != nil && err.Error() != logged {
			logged = err.Error()
			slog.Info("waiting", "because", logged)
		}
		return err
	})
}
