package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/readiness"
	"monok8s.io/monok8s/upgrade"
)

// A drained node runs few pods in its trial. Most meet the release only later, when the next drain moves them there.
// So the controller watches the workloads too, holds the rollout while one suffers, and in the end sends the nodes back.

const (
	surveyEvery = 3 * time.Second
	// maxWatched keeps the objects that list the workloads small.
	maxWatched = 500
)

// survey is the state of the cluster's pods.
type survey struct {
	// since is when this controller started. An outage before that is no time that a pod has had to get ready.
	at, since time.Time
	// whole names the workloads of which every pod is steady.
	whole []string
	// unsteady has the causes before their effects.
	unsteady []unsteadyPod
}

type unsteadyPod struct{ workload, node, description string }

func surveyOf(ctx context.Context, pods []corev1.Pod, now time.Time, logs readiness.Logs) *survey {
	s := &survey{at: now, whole: readiness.Take(pods, now).Whole()}
	for i := range pods {
		if pod := &pods[i]; readiness.Lasts(pod) && !readiness.IsSteady(pod, now) && pod.Spec.NodeName != "" {
			s.unsteady = append(s.unsteady,
				unsteadyPod{readiness.WorkloadOf(pod).String(), pod.Spec.NodeName, readiness.Describe(ctx, pod, logs)})
		}
	}
	slices.SortStableFunc(s.unsteady, func(a, b unsteadyPod) int { return readiness.CauseFirst(a.workload, b.workload) })
	return s
}

// survey returns nil unless a rollout to several nodes is under way.
func (c *controller) survey(ctx context.Context, f facts) (*survey, error) {
	active := slices.ContainsFunc(f.upgrades, func(u *v1alpha1.OSUpgrade) bool {
		return u.Status.CompletedAt == nil && u.Status.Resolution != nil && !verdict{phase: u.Status.Phase}.stalled()
	})
	if len(f.nodes) < 2 || !active {
		return nil, nil
	}
	// A drain that has just ended has put new pods on other nodes.
	fresh := c.lastSurvey != nil && time.Since(c.lastSurvey.at) < surveyEvery
	for _, d := range f.drains {
		fresh = fresh && d.waitsFor != ""
	}
	if fresh {
		return c.lastSurvey, nil
	}
	pods, err := c.client.AllPods(ctx)
	if err != nil {
		return nil, err
	}
	// Logs are read only for a workload whose time is nearly up.
	var suspects []string
	for _, u := range f.upgrades {
		if w := u.Status.Workloads; w != nil && w.UnreadySince != nil {
			c.queue.AddAfter(task{kind: taskRollOut}, surveyEvery)
			if time.Since(w.UnreadySince.Time) > healthTimeoutOf(u)-time.Minute {
				suspects = append(suspects, w.Ready...)
			}
		}
	}
	budget := 5
	logs := func(ctx context.Context, pod *corev1.Pod, container corev1.ContainerStatus, run int32) []string {
		if !slices.Contains(suspects, readiness.WorkloadOf(pod).String()) || budget == 0 {
			return nil
		}
		budget--
		return readiness.RemoteLogs(c.client)(ctx, pod, container, run)
	}
	c.lastSurvey = surveyOf(ctx, pods, time.Now(), logs)
	c.lastSurvey.since = c.started
	return c.lastSurvey, nil
}

func healthTimeoutOf(u *v1alpha1.OSUpgrade) time.Duration {
	if u.Spec.HealthTimeout == nil {
		return upgrade.DefaultHealthTimeout
	}
	return u.Spec.HealthTimeout.Duration
}

// watchWorkloads sets r.workloads, and r.unready if the rollout must wait for one.
func (r *rollout) watchWorkloads(c *cluster) {
	s, spec, old := c.survey, r.upgrade.Spec, r.upgrade.Status.Workloads
	moves := slices.ContainsFunc(r.parts, func(p part) bool { return p.stage == inTurn || p.marked() })
	rests := (spec.Paused || spec.StageOnly || r.closed != nil) && !moves
	switch {
	case old != nil && old.Failure != "" && old.Retry >= spec.Retry:
		r.workloads = old
		return
	case old != nil && old.Failure != "":
		old = nil
	}
	if s == nil || r.upgrade.Status.CompletedAt != nil || !r.pinned {
		return
	}
	w := new(*cmp.Or(old, new(v1alpha1.RolloutWorkloads)))
	w.Ready = slices.Compact(slices.Sorted(slices.Values(slices.Concat(w.Ready, s.whole))))
	if spec.WorkloadHealth == v1alpha1.WorkloadsIgnored {
		w.Ready = slices.DeleteFunc(w.Ready, readiness.IsUsers)
	}
	if !moves && !slices.ContainsFunc(r.parts, part.upgraded) {
		// No node has the release yet, so only what works now counts.
		w.Ready = slices.DeleteFunc(w.Ready, func(name string) bool { return !slices.Contains(s.whole, name) })
	}
	w.Ready = w.Ready[:min(len(w.Ready), maxWatched)]
	i := slices.IndexFunc(s.unsteady, func(pod unsteadyPod) bool {
		return slices.Contains(w.Ready, pod.workload) &&
			slices.ContainsFunc(r.parts, func(p part) bool {
				return p.node.Name == pod.node && p.upgraded() && !p.node.down()
			})
	})
	// The trial of the manifests has its own verdict, and its own way back.
	if i < 0 || r.manifestsVerdict(c) != nil {
		// What breaks during a long rest is not the release's fault, so the list starts anew after one.
		w.UnreadySince = nil
		if !rests {
			r.workloads = w
		}
		return
	}
	pod := s.unsteady[i]
	r.workloads, w.UnreadySince = w, cmp.Or(w.UnreadySince, &r.now)
	r.unready = newBlocker(reasonWaitingForWorkloads, "%s is not ready on %s, which has been upgraded", pod.workload,
		pod.node)
	if min(r.now.Sub(w.UnreadySince.Time), r.now.Sub(s.since)) > healthTimeoutOf(r.upgrade) {
		w.Failure, w.Retry = clip(fmt.Sprintf("on %s, %s", pod.node, pod.description)), spec.Retry
	}
}

// upgraded reports whether this rollout has given the node the release that it runs.
func (p part) upgraded() bool {
	return p.progress != nil && p.progress.Spec.Release != nil && p.progress.Status.Phase == v1alpha1.ProgressCompleted &&
		p.progress.Spec.Release.Version == p.node.version.String()
}

// brokeWorkload reports whether the rollout has been given up for a workload.
func (r *rollout) brokeWorkload() bool { return r.workloads != nil && r.workloads.Failure != "" }

// workloadVerdict is for a rollout that has broken a workload.
func (r *rollout) workloadVerdict() verdict {
	message := fmt.Sprintf("%s broke a workload, so the upgraded nodes go back: %s", r.target, r.workloads.Failure)
	for _, p := range r.parts {
		if p.upgraded() && p.progress.Status.FailureReason != "" {
			message = fmt.Sprintf("%s broke a workload, and %s stays on it (%s): %s",
				r.target, p.node.Name, p.progress.Status.FailureReason, r.workloads.Failure)
		}
	}
	return verdict{v1alpha1.UpgradeFailed, reasonWorkloadFailed, message}
}

// manifestsVerdict is for a rollout whose nodes all have the release. It is nil unless its manifests are on trial or
// have failed. They wait for every node, so a rollout to some nodes completes without them.
func (r *rollout) manifestsVerdict(c *cluster) (v *verdict) {
	if slices.ContainsFunc(c.nodes, func(n *node) bool { return n.mirror != nil && n.version != r.target }) {
		return nil
	}
	anyIsUp := slices.ContainsFunc(c.controlPlanes, func(n *node) bool { return !n.down() })
	for _, n := range c.controlPlanes {
		switch m := n.reported().Manifests; {
		case m == nil || n.down() && anyIsUp:
		case m.Failure != "" && m.Retry >= r.upgrade.Spec.Retry:
			message := fmt.Sprintf("the manifests of %s were undone: %s", r.target, m.Failure)
			return &verdict{v1alpha1.UpgradeFailed, reasonManifestsFailed, message}
		case r.upgrade.Status.CompletedAt == nil: // A control plane also says so for a moment at each boot.
			v = &verdict{v1alpha1.UpgradeRollingOut, reasonWaitingForManifests, "the release's manifests are on trial"}
		}
	}
	return v
}
