package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/upgrade/turn"
)

const (
	drainEvery = 2 * time.Second
	evicting   = "its pods are being evicted"
)

// drain is the result of the last round of evictions. After a restart, the controller runs another round before it
// continues.
type drain struct {
	turn  turn.Mark
	known bool
	// waitsFor is empty once the node is drained. It is written to the API, so it changes as rarely as possible. cause
	// always names a pod.
	waitsFor, cause string
}

// of returns d if it belongs to that turn, and otherwise a drain that has just started.
func (d drain) of(mark turn.Mark) drain {
	if d.turn.For != mark.For || !d.turn.Since.Equal(&mark.Since) {
		return drain{waitsFor: evicting}
	}
	return d
}

// drain makes one round of evictions, if the Node's turn asks for it.
func (c *controller) drain(ctx context.Context, name string) error {
	var mark turn.Mark
	object, marked := kube.Lookup[*corev1.Node](c.nodes, "", name)
	if marked {
		mark, marked = turn.Marked.Get(object)
	}
	if !marked || mark.Drained {
		c.noteDrain(name, drain{})
		return nil
	}
	// The cache may not show yet that the turn was withdrawn.
	if live, err := c.client.Nodes().Get(ctx, name, metav1.GetOptions{}); err != nil ||
		live.Annotations[string(turn.Marked)] != object.Annotations[string(turn.Marked)] {
		return err
	}
	pods, err := c.client.Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
	if err != nil {
		return err
	}
	found := drain{turn: mark, known: true}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if !needsEviction(pod) {
			continue
		}
		stays, refusal := c.mustStay(ctx, pod)
		if stays && refusal == nil {
			continue
		} else if refusal == nil {
			refusal = c.evict(ctx, pod)
		}
		if refusal != nil && (found.waitsFor == "" || found.waitsFor == evicting) {
			found.cause = fmt.Sprintf("pod %s/%s can't be evicted: %s", pod.Namespace, pod.Name, refusal)
			found.waitsFor = found.cause
		} else if found.waitsFor == "" {
			found.waitsFor, found.cause = evicting, fmt.Sprintf("pod %s/%s has not stopped", pod.Namespace, pod.Name)
		}
	}
	c.noteDrain(name, found)
	c.queue.Add(task{kind: taskRollOut})
	if found.waitsFor != "" {
		c.queue.AddAfter(task{taskDrain, cache.ObjectName{Name: name}}, drainEvery)
	}
	return nil
}

func (c *controller) noteDrain(name string, d drain) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drains[name] = d
	if !d.known {
		delete(c.drains, name)
	}
}

// needsEviction is false for a pod that no controller would recreate on another node. Such a pod stops with the node,
// and starts again after the reboot.
func needsEviction(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind != "DaemonSet" && owner.Kind != "Node" && !kube.HasEnded(pod)
}

// evict returns nil if the pod is terminating or gone.
func (c *controller) evict(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	if pod.Namespace == metav1.NamespaceSystem && pod.Labels["k8s-app"] == "kube-dns" && serves(*pod) {
		// Without the lock, two drains could each see the other's pod as ready, and evict both.
		c.evictingDNS.Lock()
		defer c.evictingDNS.Unlock()
		all, err := c.client.Pods(pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"})
		if err != nil {
			return err
		} else if isLastReadyReplica(pod, all.Items, time.Now()) {
			return errors.New("it is the last DNS server that is ready")
		}
	}
	err := c.client.Evict(ctx, pod)
	if cause, ok := apierrors.StatusCause(err, "DisruptionBudget"); ok {
		return errors.New(cause.Message)
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// isLastReadyReplica does the job of a PodDisruptionBudget for CoreDNS, whose pods often share a node. Creating a real
// budget would break evictions for users who add their own. A pod that has been terminating for a minute is ignored,
// because any replacement exists by then.
func isLastReadyReplica(pod *corev1.Pod, all []corev1.Pod, now time.Time) bool {
	others := slices.DeleteFunc(slices.Clone(all), func(other corev1.Pod) bool {
		return other.UID == pod.UID || kube.HasEnded(&other) ||
			other.DeletionTimestamp != nil && now.Sub(other.DeletionTimestamp.Time) > time.Minute
	})
	return len(others) > 0 && !slices.ContainsFunc(others, serves)
}

func serves(pod corev1.Pod) bool { return kube.IsReady(&pod) }
