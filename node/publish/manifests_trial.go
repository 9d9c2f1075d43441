//go:build linux

package publish

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/readiness"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/workload"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
)

// healthyFor is how long the workloads must work with new manifests.
const healthyFor = time.Minute

// try gives the manifests their trial in a cluster of several, once every node has committed the release. One control
// plane does the work, and the others see the outcome in the inventory. It reports whether they may be applied for good.
func (m *Manifests) try(ctx context.Context) (passed bool, err error) {
	manifests, release := m.manifests(), m.Host.Release.Version.String()
	state, err := manifests.State(ctx)
	if err != nil || state.Current {
		return state.Current, err
	}
	// A new cluster has nothing to go back to. A new control plane of an older cluster may.
	if m.Host.UpgradePhase() == "" && state.Trial == nil && state.Failure == nil {
		return true, nil
	}
	spec, err := m.upgradeSpec(ctx)
	if err != nil {
		return false, err
	}
	ignored := spec.WorkloadHealth == v1alpha1.WorkloadsIgnored
	if f := state.Failure; f != nil && f.Release == release && f.Retry >= spec.Retry && !ignored {
		return false, m.failed(*f)
	}
	m.status.Store(new(v1alpha1.ManifestsStatus))
	switch {
	case !m.Nodes.IsFirstControlPlane():
		return false, nil
	case ignored:
		return true, nil
	case state.Trial != nil && state.Trial.Failure != nil:
		return false, m.undo(ctx, *state.Trial.Failure)
	}
	scaled := m.Host.Cluster(m.Host.Spec()).Timeout
	before, err := readiness.Await(ctx, scaled(readiness.StartTime), m.API.Admin().AllPods, nil)
	if err != nil {
		return false, err
	}
	m.Host.Say("Trying the release's manifests")
	timeout := scaled(upgrade.DefaultHealthTimeout)
	if attempt, _ := m.Host.Updater().Attempt(); attempt.Phase == upgrade.Committed { // Else the default holds.
		timeout = attempt.HealthTimeout()
	}
	cause := m.awaitHealth(ctx, timeout, before)
	if cause == nil || ctx.Err() != nil || errors.Is(cause, errTakenOver) {
		return cause == nil, ctx.Err()
	}
	failure := workload.Failure{Release: release, Reason: upgrade.ReasonOf(cause), Retry: spec.Retry}
	_ = m.Host.Act(status.ManifestsUndone, release, "%s", failure.Reason) // Act reports its own failure.
	return false, m.undo(ctx, failure)
}

// undo reports the failure only once the old objects are back.
func (m *Manifests) undo(ctx context.Context, failure workload.Failure) error {
	if err := m.manifests().Undo(ctx, failure); err != nil {
		return err
	}
	return m.failed(failure)
}

func (m *Manifests) failed(f workload.Failure) error {
	m.status.Store(&v1alpha1.ManifestsStatus{Failure: f.Reason, Retry: f.Retry})
	return status.Fault{
		Area: status.AreaUpgrade, Warning: true,
		Detail: fmt.Sprintf("the manifests of %s were undone: %s", f.Release, f.Reason),
		Advice: "ship a corrected release, or raise spec.retry of its OSUpgrade",
	}
}

// upgradeSpec returns the spec of the newest OSUpgrade to this release. It is empty after upgrades by hand.
func (m *Manifests) upgradeSpec(ctx context.Context) (spec v1alpha1.OSUpgradeSpec, err error) {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	upgrades, err := m.API.Admin().Upgrades("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return spec, err
	}
	var newest time.Time
	for _, u := range upgrades.Items {
		if u.Status.ResolvedVersion == m.Host.Release.Version.String() && u.CreationTimestamp.After(newest) {
			spec, newest = u.Spec, u.CreationTimestamp.Time
		}
	}
	return spec, nil
}

// errTakenOver ends a wait whose outcome another control plane decides. A node that went on would take the old app,
// after that one's undo, for a healthy new one.
var errTakenOver = errors.New("another control plane has taken over")

func (m *Manifests) awaitHealth(ctx context.Context, timeout time.Duration, before []corev1.Pod) error {
	admin := m.API.Admin()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	watcher := readiness.Watcher{Logs: readiness.RemoteLogs(admin)}
	options := workload.TryOptions{Before: readiness.Take(before, time.Now()), OldReleaseUndoes: true}
	var trial *workload.Trial
	onRecord := false
	proof := upgrade.Proof{For: healthyFor, Every: 5 * time.Second, Uptime: m.Host.Uptime}
	proof.Healthy = func(ctx context.Context, _ bool) error {
		state, err := m.manifests().State(ctx)
		if err != nil {
			return err
		}
		ended := state.Trial == nil && onRecord || state.Trial != nil && state.Trial.Failure != nil
		if onRecord = state.Trial != nil; ended || !m.Nodes.IsFirstControlPlane() {
			return retry.Permanent(errTakenOver)
		}
		if trial == nil {
			begun, err := m.manifests().Try(ctx, options)
			if err != nil && !errors.Is(err, workload.ErrNoTrial) {
				return err
			}
			trial, onRecord = &begun, err == nil
		}
		pods, err := admin.AllPods(ctx)
		if err != nil {
			return err
		}
		watcher.Look(pods)
		return trial.Check(ctx, admin, &watcher, trial.Before.Ready)
	}
	return proof.Await(ctx, false)
}
