package readiness

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// condition has the fields that the conditions of all kinds share.
type condition struct {
	Type, Reason, Message string
	Status                metav1.ConditionStatus
	ObservedGeneration    int64
}

type conditions []condition

// find returns the zero condition if there is none of that type.
func (all conditions) find(kind string) condition {
	for _, c := range all {
		if c.Type == kind {
			return c
		}
	}
	return condition{}
}

func (all conditions) holds(kind string) bool { return all.find(kind).Status == metav1.ConditionTrue }

type withConditions struct {
	Metadata metav1.ObjectMeta
	Status   struct{ Conditions conditions }
}

// workload has the fields of the built-in workloads that say whether one is ready. Their own types would link two more
// API groups into ctl.
type workload struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Replicas        int32
		Paused, Suspend bool
		UpdateStrategy  struct {
			Type          string
			RollingUpdate struct{ Partition int32 }
		}
	}
	Status struct {
		Conditions         conditions
		ObservedGeneration int64

		Replicas, UpdatedReplicas, AvailableReplicas                    int32
		DesiredNumberScheduled, UpdatedNumberScheduled, NumberAvailable int32
		Ready, Failed                                                   int32 // of a Job
		Phase                                                           corev1.PodPhase
	}
}

// lack says what keeps a workload from being ready, or returns "".
func (w workload) lack(kind string) string {
	spec, status := w.Spec, w.Status
	wanted, updated, available := spec.Replicas, status.UpdatedReplicas, status.AvailableReplicas
	switch kind {
	case "Pod":
		if status.Phase == corev1.PodSucceeded || status.Conditions.holds("Ready") {
			return ""
		}
		return "it is " + string(status.Phase)
	case "Job":
		// A Job may run for longer than any trial.
		if status.Conditions.holds("Complete") || spec.Suspend || status.Ready > 0 && status.Failed == 0 {
			return ""
		}
		return cmp.Or(status.Conditions.find("Failed").Message, "it has not completed")
	case "DaemonSet":
		wanted, updated, available = status.DesiredNumberScheduled, status.UpdatedNumberScheduled, status.NumberAvailable
	}
	if kind == "ReplicaSet" || spec.Paused || spec.UpdateStrategy.Type == "OnDelete" {
		updated = wanted // Nothing replaces its pods.
	}
	switch {
	case status.ObservedGeneration < w.Metadata.Generation:
		return "its controller has not seen its last change"
	case status.Conditions.holds("ReplicaFailure"):
		return fmt.Sprintf("%.300s", status.Conditions.find("ReplicaFailure").Message)
	case updated < wanted-spec.UpdateStrategy.RollingUpdate.Partition,
		kind == "Deployment" && status.Replicas > updated:
		return fmt.Sprintf("%d of %d pods are updated", min(updated, wanted), max(wanted, status.Replicas))
	case available < wanted:
		return fmt.Sprintf("%d of %d pods are available", available, wanted)
	}
	return ""
}
