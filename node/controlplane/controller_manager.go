//go:build linux

package controlplane

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
)

// ControllerManager restarts a controller manager without an election when the API server is away. One with an election
// exits by itself then. One that ran on would take up to a minute to see the nodes' heartbeats again. It would mark all
// pods as not ready meanwhile, and so empty every Service.
type ControllerManager struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	API     *kubeapi.Connection
	Kubelet *Kubelet
	Lock    Lock

	// missed is whether the API server failed the last check.
	missed bool
	// stopped is whether the controller manager has been stopped since the API server last passed one.
	stopped bool
	// mayBackOff is set from a boot or an outage until endCrashBackoff has done its work, which needs the lock.
	mayBackOff bool
}

// Start is the step that gets the controller manager to work once the API server is ready, and starts checking that.
func (m *ControllerManager) Start(ctx context.Context) error {
	m.mayBackOff = true
	if err := m.endCrashBackoff(ctx); err != nil {
		return err
	}
	m.Host.Tasks.StartLoop(tasks.Loop{
		Name: "restarting the controller manager", Run: m.follow, Every: 5 * time.Second, Grace: time.Minute,
	})
	return nil
}

func (m *ControllerManager) elects() bool {
	return m.Cluster().Election(state.ControllerManagerPod) != kubeadm.ElectionOff
}

// follow never waits for the lock. Work that holds it and stops the API server stops the controller manager too.
func (m *ControllerManager) follow(ctx context.Context) error {
	switch {
	case m.elects() || m.apiServes(ctx):
		m.missed, m.stopped = false, false
		if m.mayBackOff {
			return m.endCrashBackoff(ctx)
		}
	case !m.missed:
		m.missed = true
	case !m.stopped:
		return m.Lock.DoIfFree(func() error {
			if err := StopStaticPod(ctx, m.Kubelet.Runtime.Client(), state.ControllerManagerPod); err != nil {
				return err
			}
			m.stopped, m.mayBackOff = true, true
			m.Host.Say("The API server doesn't answer, so the controller manager starts again")
			return nil
		})
	}
	return nil
}

// apiServes asks what an election would, and waits as long. An API server that is not ready may still serve.
func (m *ControllerManager) apiServes(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := m.API.Admin().Leases(metav1.NamespaceSystem).Get(ctx, state.ControllerManagerPod, metav1.GetOptions{})
	return err == nil || apierrors.IsNotFound(err)
}

// endCrashBackoff is for an API server that has come late. Without an election, the controller manager waits for that
// only 10 s, and then exits. The kubelet pauses for up to five minutes between its starts, but a new kubelet doesn't.
func (m *ControllerManager) endCrashBackoff(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	if m.elects() || !errors.Is(m.Kubelet.Runtime.Client().StaticPodRuns(ctx, state.ControllerManagerPod), cri.ErrCrashing) {
		m.mayBackOff = false
		return nil
	}
	return m.Lock.DoIfFree(func() error {
		m.Kubelet.Stop()
		err := m.Kubelet.Start()
		m.mayBackOff = err != nil
		return err
	})
}
