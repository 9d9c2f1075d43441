//go:build linux

package containers

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/host"
)

const (
	defaultGraceSeconds = 120
	// askTime is short, because at a power failure the API server may be going down too.
	askTime = 10 * time.Second
	// otherWork is what the agent needs to stop its tasks and services.
	otherWork = 40 * time.Second
)

// Shutdown stops the node's pods before the machine goes down, and after its clock has gone back.
type Shutdown struct {
	Host    *host.Host
	Runtime *Runtime
	// OwnPods asks the API server for the node's pods.
	OwnPods func(context.Context) ([]corev1.Pod, error)
	// Flush writes all that is cached to the disks.
	Flush func()
}

func (s *Shutdown) plan() cri.Shutdown {
	spec := s.Runtime.Cluster.Spec()
	return cri.Shutdown{
		Grace:       time.Duration(cmp.Or(spec.ShutdownGracePeriodSeconds, defaultGraceSeconds)) * time.Second,
		NodeAddress: spec.APIServerAdvertiseAddress, Flush: s.Flush,
	}
}

// Prepare is the step that tells init how long to wait for the agent at a shutdown.
func (s *Shutdown) Prepare(context.Context) error {
	limit := askTime + s.plan().Limit() + otherWork
	return os.WriteFile(s.Host.Path(paths.StopTime), []byte(limit.String()), 0o644)
}

// StopPods gives each pod its hooks and its grace period. The kubelet must have been stopped.
func (s *Shutdown) StopPods() error {
	return s.Runtime.Client().StopPods(context.Background(), s.planWithPods())
}

// RemoveFuturePods is the step that removes the pods which started before the clock went back, so that the kubelet
// starts them anew.
func (s *Shutdown) RemoveFuturePods(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTime+s.plan().Limit()+host.CallTimeout)
	defer cancel()
	stopped, err := s.Runtime.Client().RemoveFuturePods(ctx, s.planWithPods)
	if stopped > 0 {
		s.Host.Detail("Pods that started before the clock went back, and now start again: %d", stopped)
	}
	return err
}

func (s *Shutdown) planWithPods() cri.Shutdown {
	plan := s.plan()
	asking, cancel := context.WithTimeout(context.Background(), askTime)
	defer cancel()
	var err error
	if plan.Pods, err = s.OwnPods(asking); err != nil {
		slog.Warn("sidecars and storage pods stop with the other pods", "cause", err)
	}
	return plan
}
