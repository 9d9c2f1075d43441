package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsReady reports whether a pod is ready, and not being deleted.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// HasEnded reports whether a pod will never run again.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// AllPods lists the pods of all namespaces.
func (c *Client) AllPods(ctx context.Context) ([]corev1.Pod, error) { return c.listPods(ctx, "") }

// PodsOn lists the pods that are bound to a node.
func (c *Client) PodsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	return c.listPods(ctx, "spec.nodeName="+node)
}

func (c *Client) listPods(ctx context.Context, fieldSelector string) ([]corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	pods, err := c.Pods("").List(ctx, metav1.ListOptions{FieldSelector: fieldSelector})
	if err != nil {
		return nil, err
	}
	return pods.Items, nil
}

// Evict requests a pod's eviction, which respects its disruption budget.
func (c *Client) Evict(ctx context.Context, pod *corev1.Pod) error {
	body := fmt.Appendf(nil, `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}, `+
		`"deleteOptions": {"preconditions": {"uid": %q}}}`, pod.Name, pod.UID)
	// When a budget refuses, the server may ask for a retry. The caller decides on that, not client-go.
	return c.core.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		SetHeader("Content-Type", "application/json").Body(body).MaxRetries(0).Do(ctx).Error()
}

// Budget has the fields of a PodDisruptionBudget that monok8s reads.
type Budget struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct{ Selector *metav1.LabelSelector }
	Status            struct{ DisruptionsAllowed int }
}

// Budgets lists those of a namespace.
func (c *Client) Budgets(ctx context.Context, namespace string) ([]Budget, error) {
	var list struct{ Items []Budget }
	err := c.getJSON(ctx, "/apis/policy/v1/namespaces/"+namespace+"/poddisruptionbudgets", &list)
	return list.Items, err
}
