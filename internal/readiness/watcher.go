package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/internal/kube"
)

// All, as a number of pods, is every pod that a workload has.
const All = math.MaxInt

// Watcher checks workloads over and over. It takes a pod that has restarted between two looks for one that is not
// ready, so that no crash is missed.
type Watcher struct {
	Logs Logs

	pods            []corev1.Pod
	restarts, since map[types.UID]int32
}

// Look gives the watcher the pods for its next checks.
func (w *Watcher) Look(pods []corev1.Pod) {
	w.pods, w.since, w.restarts = pods, w.restarts, map[types.UID]int32{}
	for _, pod := range pods {
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			w.restarts[pod.UID] += c.RestartCount
		}
	}
}

func (w *Watcher) works(pod *corev1.Pod) bool {
	before, seen := w.since[pod.UID]
	return kube.IsReady(pod) && (!seen || w.restarts[pod.UID] == before)
}

// CheckCounts requires of each named workload that so many pods work, or all that it has now. So a workload that has
// been deleted, scaled down or moved away passes.
func (w *Watcher) CheckCounts(ctx context.Context, least map[string]int) error {
	working, failing := map[string]int{}, map[string]*corev1.Pod{}
	for i := range w.pods {
		switch pod, name := &w.pods[i], WorkloadOf(&w.pods[i]).String(); {
		case !Lasts(pod):
		case w.works(pod):
			working[name]++
		default:
			failing[name] = cmp.Or(failing[name], pod)
		}
	}
	maps.DeleteFunc(failing, func(name string, _ *corev1.Pod) bool { return working[name] >= least[name] })
	if len(failing) == 0 {
		return nil
	}
	names := slices.SortedFunc(maps.Keys(failing), CauseFirst)
	description := Describe(ctx, failing[names[0]], w.Logs)
	if others := names[1:]; len(others) > 0 {
		description += "; also not ready: " + strings.Join(others[:min(len(others), 3)], ", ")
	}
	return errors.New(description)
}

// CauseFirst orders workloads so that those which others depend on come first.
func CauseFirst(a, b string) int {
	rank := map[string]int{KubeProxy: -2, CoreDNS: -1}
	return cmp.Or(cmp.Compare(rank[a], rank[b]), cmp.Compare(a, b))
}

// CheckMatching requires that there is a matching pod, and that all work or have succeeded.
func (w *Watcher) CheckMatching(ctx context.Context, matches func(*corev1.Pod) bool) (found bool, err error) {
	for i := range w.pods {
		pod := &w.pods[i]
		if !matches(pod) || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		found = true
		if !w.works(pod) && pod.Status.Phase != corev1.PodSucceeded {
			return true, errors.New(Describe(ctx, pod, w.Logs))
		}
	}
	return found, nil
}

// ErrMissing is in the error for an object that doesn't exist.
var ErrMissing = errors.New("doesn't exist")

// IsWorkload reports whether CheckWorkload knows an object's kind.
func IsWorkload(ref kube.Ref) bool {
	kinds := []string{"Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps", "Job.batch", "Pod"}
	return slices.Contains(kinds, ref.GroupKind())
}

// CheckWorkload requires that a workload has rolled out, or that a Job has succeeded or runs with no failure. The
// watcher must have been given the pods of all nodes.
func (w *Watcher) CheckWorkload(ctx context.Context, client *kube.Client, ref kube.Ref) error {
	live, err := kube.Read[workload](ctx, client, ref)
	if err != nil {
		return fmt.Errorf("reading %s: %w", ref, err)
	} else if live == nil {
		return fmt.Errorf("%s %w", ref, ErrMissing)
	}
	ref.Namespace = live.Metadata.Namespace
	belongs := func(pod *corev1.Pod) bool { return WorkloadOf(pod).String() == ref.String() }
	// If the workload lacks nothing, its ready pods can still have restarted.
	lack := live.lack(ref.Kind)
	if lack != "" || ref.Kind != "Job" {
		_, err = w.CheckMatching(ctx, func(pod *corev1.Pod) bool {
			return belongs(pod) && (lack != "" || kube.IsReady(pod))
		})
	}
	if err != nil || lack == "" {
		return err
	}
	for i := range w.pods {
		if pod := &w.pods[i]; belongs(pod) && pod.Status.Phase == corev1.PodFailed {
			return errors.New(Describe(ctx, pod, w.Logs))
		}
	}
	return fmt.Errorf("%s is not ready: %s", ref, lack)
}

// HasFailed reports whether a workload is a Job that has given up, or is refused its pods. No survey of pods shows that.
func HasFailed(ctx context.Context, client *kube.Client, ref kube.Ref) (bool, error) {
	live, err := kube.Read[withConditions](ctx, client, ref)
	return live != nil && (live.Status.Conditions.holds("Failed") || live.Status.Conditions.holds("ReplicaFailure")), err
}

// CheckCondition requires that an object has a condition.
func CheckCondition(
	ctx context.Context, client *kube.Client, ref kube.Ref, kind string, want metav1.ConditionStatus,
) error {
	live, err := kube.Read[withConditions](ctx, client, ref)
	if err != nil {
		return fmt.Errorf("reading %s: %w", ref, err)
	} else if live == nil {
		return fmt.Errorf("%s %w", ref, ErrMissing)
	}
	switch c := live.Status.Conditions.find(kind); {
	case c.Type == "":
		return fmt.Errorf("%s has no condition %s", ref, kind)
	case c.Status != want:
		return fmt.Errorf("%s has %s=%s: %.200s", ref, kind, c.Status, cmp.Or(c.Message, c.Reason, "it gives no reason"))
	case c.ObservedGeneration != 0 && c.ObservedGeneration < live.Metadata.Generation:
		return fmt.Errorf("%s has its condition %s from before its last change", ref, kind)
	}
	return nil
}
