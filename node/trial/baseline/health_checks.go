//go:build linux

package baseline

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/readiness"
)

// NeedAPI reports whether CheckWithAPI has any of the checks to run.
func NeedAPI(checks []v1alpha1.HealthCheck) bool {
	return slices.ContainsFunc(checks, func(c v1alpha1.HealthCheck) bool {
		return c.Workload != nil || c.Condition != nil
	})
}

// CheckWithAPI runs the checks of workloads and conditions. namespace is for those that name none.
func CheckWithAPI(
	ctx context.Context, admin *kube.Client, watcher *readiness.Watcher, namespace string, checks []v1alpha1.HealthCheck,
) error {
	pods, err := admin.AllPods(ctx)
	if err != nil {
		return fmt.Errorf("listing the pods: %w", err)
	}
	watcher.Look(pods)
	for i, check := range checks {
		if c := check.Condition; c != nil {
			ref := kube.Ref{APIVersion: c.APIVersion, Kind: c.Kind, Namespace: cmp.Or(c.Namespace, namespace), Name: c.Name}
			err = readiness.CheckCondition(ctx, admin, ref, c.Type, cmp.Or(c.Status, metav1.ConditionTrue))
		} else if c := check.Workload; c != nil {
			err = checkWorkload(ctx, admin, watcher, cmp.Or(c.Namespace, namespace), *c)
		}
		if err != nil {
			return fmt.Errorf("healthChecks[%d]: %w", i, err)
		}
	}
	return nil
}

func checkWorkload(
	ctx context.Context, admin *kube.Client, watcher *readiness.Watcher, namespace string, check v1alpha1.WorkloadCheck,
) error {
	if check.Selector == nil {
		apiVersion := cmp.Or(map[string]string{"Pod": "v1", "Job": "batch/v1"}[check.Kind], "apps/v1")
		return watcher.CheckWorkload(ctx, admin,
			kube.Ref{APIVersion: apiVersion, Kind: cmp.Or(check.Kind, "Deployment"), Namespace: namespace, Name: check.Name})
	}
	selector, err := metav1.LabelSelectorAsSelector(check.Selector)
	if err != nil {
		return err
	}
	found, err := watcher.CheckMatching(ctx, func(pod *corev1.Pod) bool {
		return pod.Namespace == namespace && selector.Matches(labels.Set(pod.Labels))
	})
	if !found {
		return fmt.Errorf("no pod in %s matches %s", namespace, selector)
	}
	return err
}
