// Package readiness decides whether workloads work, and describes those that don't. A trial uses it before and after
// the reboot, and the controller between two turns.
package readiness

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
)

// A container without a probe is ready between two crashes. So it counts only once it has run for firstRun, or for
// laterRun if it has been restarted.
const firstRun, laterRun = 10 * time.Second, time.Minute

// The names of Kubernetes' own workloads.
const (
	KubeProxy = "DaemonSet kube-system/kube-proxy"
	CoreDNS   = "Deployment kube-system/coredns"
)

// IsUsers reports whether a workload is none of those.
func IsUsers(name string) bool { return name != KubeProxy && name != CoreDNS }

// WorkloadOf returns the workload that a pod belongs to, or else the pod itself. Its String is the workload's name.
func WorkloadOf(pod *corev1.Pod) kube.Ref {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind == "Node" {
		return kube.Ref{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	}
	ref := kube.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
	hash := pod.Labels["pod-template-hash"]
	if name, found := strings.CutSuffix(ref.Name, "-"+hash); found && ref.Kind == "ReplicaSet" {
		ref.Kind, ref.Name = "Deployment", name
	}
	return ref
}

// Lasts reports whether a pod is meant to keep running, also after a reboot. It is false for the static pods of the
// control plane, which have checks of their own.
func Lasts(pod *corev1.Pod) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	ends := pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
	return !ends && !kube.HasEnded(pod) && pod.DeletionTimestamp == nil &&
		(!static || pod.Namespace != metav1.NamespaceSystem)
}

// IsSteady reports whether a pod is ready, and not just between two crashes.
func IsSteady(pod *corev1.Pod, now time.Time) bool {
	return kube.IsReady(pod) && !slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		least := firstRun
		if c.RestartCount > 0 {
			least = laterRun
		}
		if c.State.Running == nil {
			return true
		}
		// A start in the future comes from another clock, and says nothing.
		age := now.Sub(c.State.Running.StartedAt.Time)
		return age < least && age > -laterRun
	})
}

// Survey is what worked at some time. It is part of stored formats.
type Survey struct {
	// Ready has the number of steady pods of each workload that has any.
	Ready map[string]int `json:"ready,omitempty"`
	// Broken names the workloads with a pod that is not steady.
	Broken []string `json:"broken,omitempty"`
}

// Take surveys pods.
func Take(pods []corev1.Pod, now time.Time) Survey {
	ready, broken := map[string]int{}, map[string]bool{}
	for i := range pods {
		switch pod := &pods[i]; {
		case !Lasts(pod):
		case IsSteady(pod, now):
			ready[WorkloadOf(pod).String()]++
		default:
			broken[WorkloadOf(pod).String()] = true
		}
	}
	return Survey{Ready: ready, Broken: slices.Sorted(maps.Keys(broken))}
}

// Whole returns the workloads of which every pod was steady, in order.
func (s Survey) Whole() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Ready)), s.WasBroken)
}

// WasBroken reports whether a workload had a pod that was not steady.
func (s Survey) WasBroken(name string) bool { return slices.Contains(s.Broken, name) }

// StartTime is how long a pod gets to start before it counts as broken already.
const StartTime = 2 * time.Minute

// Await lists pods until it is not too early for a survey, or for limit. A pod that is still starting would count as
// broken, and the next release could then break its workload freely. allAreYoung, if set, reports that old pods may be
// starting too, as after a boot.
func Await(
	ctx context.Context, limit time.Duration, list func(context.Context) ([]corev1.Pod, error), allAreYoung func() bool,
) ([]corev1.Pod, error) {
	for start := time.Now(); ; {
		pods, err := list(ctx)
		young := allAreYoung != nil && allAreYoung()
		starting := slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return Lasts(&pod) && !IsSteady(&pod, time.Now()) && (young || time.Since(pod.CreationTimestamp.Time) < limit)
		})
		// An API server that restarts is back within a part of the limit.
		if waited := time.Since(start); waited > limit || err != nil && waited > limit/4 || err == nil && !starting {
			return pods, err
		}
		if err := retry.Sleep(ctx, limit/120); err != nil {
			return nil, err
		}
	}
}
