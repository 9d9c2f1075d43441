package rollout

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/upgrade/turn"
)

// mustStay reports whether a pod has a volume that no other node can use. Such a pod is not evicted, because its
// replacement could start nowhere. It stops with the node, and starts again after the reboot. The error says why the
// node must not go down yet.
func (c *controller) mustStay(ctx context.Context, pod *corev1.Pod) (bool, error) {
	if pod.DeletionTimestamp != nil {
		return false, nil
	}
	for _, volume := range pod.Spec.Volumes {
		// A generic ephemeral volume is deleted with its pod, so it ties the pod to nothing.
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		if tied, err := c.isTied(ctx, pod.Namespace, volume.PersistentVolumeClaim.ClaimName); err != nil {
			return false, err
		} else if tied {
			return true, c.checkBudgetOfTied(ctx, pod)
		}
	}
	return false, nil
}

func (c *controller) isTied(ctx context.Context, namespace, claimName string) (bool, error) {
	var volume *corev1.PersistentVolume
	claim, err := c.client.Claims(namespace).Get(ctx, claimName, metav1.GetOptions{})
	if err == nil && claim.Spec.VolumeName != "" {
		volume, err = c.client.Volumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && volume != nil && kube.OnlyNodeOf(volume) != "", err
}

// checkBudgetOfTied respects a disruption budget for as long as waiting can help: while a pod of that budget is not
// ready on another node, or is about to go down with a node that has an earlier turn.
func (c *controller) checkBudgetOfTied(ctx context.Context, pod *corev1.Pod) error {
	budgets, err := c.client.Budgets(ctx, pod.Namespace)
	if err != nil {
		return err
	}
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		all, err := c.client.Pods(pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
		if err != nil {
			return err
		}
		unready, leaving := 0, 0
		for _, other := range all.Items {
			switch node := other.Spec.NodeName; {
			case node == "" || node == pod.Spec.NodeName || kube.HasEnded(&other):
			case !serves(other):
				unready++
			case c.goesDownFirst(node, pod.Spec.NodeName):
				leaving++
			}
		}
		if unready+leaving > 0 && budget.Status.DisruptionsAllowed <= leaving {
			return fmt.Errorf("the disruption budget %s waits for its pods on other nodes", budget.Name)
		}
	}
	return nil
}

// goesDownFirst reports whether a node has a turn that goes before another's.
func (c *controller) goesDownFirst(name, other string) bool {
	markOf := func(name string) (turn.Mark, bool) {
		node, _ := kube.Lookup[*corev1.Node](c.nodes, "", name)
		return turn.Marked.Get(cmp.Or(node, new(corev1.Node)))
	}
	mark, hasTurn := markOf(name)
	otherMark, _ := markOf(other)
	return hasTurn && (mark.Drained || cmp.Or(mark.Since.Compare(otherMark.Since.Time), cmp.Compare(name, other)) < 0)
}
