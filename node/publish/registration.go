//go:build linux

package publish

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade/turn"
)

// maxRestores limits the agent's restarts in an hour, if something keeps deleting the Node.
const maxRestores = 3

// registrationTime is how long a kubelet that has just started gets to register by itself.
const registrationTime = 5 * time.Minute

// Registration brings back the node's Node if someone deletes it. The kubelet registers only when it starts.
type Registration struct {
	Host *host.Host
	API  *kubeapi.Connection

	informer cache.SharedIndexInformer
	// last is the Node as it was last seen.
	last    *corev1.Node
	started time.Time
}

// Keep is the step that starts watching the Node.
func (r *Registration) Keep(context.Context) error {
	r.last, r.started = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.API.NodeName()}}, time.Now()
	r.informer = kube.NewInformer(r.API.Own().Nodes(), &corev1.Node{}, "metadata.name="+r.last.Name)
	kubeapi.RunInformer(r.Host.Tasks, "watching the node's Node", r.informer)
	return kubeapi.Follow(r.Host.Tasks, r.informer, "keeping the node's Node", r.check)
}

func (r *Registration) check(ctx context.Context) error {
	if node, found := kube.Lookup[*corev1.Node](r.informer, "", r.last.Name); found {
		r.last = node
		return nil
	}
	if neverSeen := r.last.UID == ""; neverSeen && time.Since(r.started) < registrationTime {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	// Other work reports an API server that doesn't answer.
	if _, err := r.API.OwnNode(ctx); !r.informer.HasSynced() || !apierrors.IsNotFound(err) {
		return nil
	}
	switch removed, err := r.API.Own().WasRemoved(ctx, r.last); {
	case err != nil:
		return err
	case removed:
		return status.Fault{
			Area: status.AreaCluster, Detail: "`ctl node remove` has taken this node out of its cluster",
			Advice: "switch it off, or run `ctl reset` to let it join again",
		}
	case r.Host.Actions.Count(status.NodeRestored, r.last.Name, time.Hour) >= maxRestores:
		return status.Fault{
			Area: status.AreaCluster, Detail: "something keeps deleting this node's Node",
			Advice: "it registers again within an hour; to take it out, switch it off and run `ctl node remove`",
		}
	case r.Host.Updater().HandingOver():
		return errors.New("it was deleted, and comes back once the control plane is upgraded")
	}
	return explainRule(r.restore(ctx))
}

// restore creates the Node again, and restarts the agent. The next agent and its kubelet add the rest, as at any boot.
func (r *Registration) restore(ctx context.Context) error {
	var err error
	if r.last.UID != "" {
		err = r.createCopy(ctx)
	} else { // There is nothing to copy, so the next kubelet registers by itself, unless that is refused.
		_, err = r.API.Own().Nodes().Create(ctx, r.last, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	if err != nil {
		return fmt.Errorf("it was deleted, and can't be made again: %w", err)
	}
	// Act reports its own failure.
	_ = r.Host.Act(status.NodeRestored, r.last.Name, "the Node was deleted, and not by `ctl node remove`")
	r.Host.Restart("its Node is new")
	return nil
}

func (r *Registration) createCopy(ctx context.Context) error {
	node, client := copyOf(r.last), r.API.Admin()
	if client == nil {
		client = r.API.Own()
		limitToKubelet(node)
	}
	others, err := client.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(others.Items, func(o corev1.Node) bool { return o.Spec.PodCIDR == r.last.Spec.PodCIDR }) {
		node.Spec.PodCIDR, node.Spec.PodCIDRs = r.last.Spec.PodCIDR, r.last.Spec.PodCIDRs
	}
	_, err = client.Nodes().Create(ctx, node, metav1.CreateOptions{})
	return err
}

// copyOf keeps all that the running pods depend on. A kubelet that starts checks them against the Node's labels and
// allocatable resources, and kills those that don't fit, the control plane's too.
func copyOf(old *corev1.Node) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: old.Name, Labels: maps.Clone(old.Labels)}}
	node.Status.Capacity, node.Status.Allocatable = old.Status.Capacity, old.Status.Allocatable
	// Nobody would lift the cordon of a turn, which ends with the Node.
	_, inTurn := turn.Marked.Get(old)
	node.Spec.Unschedulable = old.Spec.Unschedulable && !inTurn
	node.Spec.Taints = slices.DeleteFunc(slices.Clone(old.Spec.Taints), func(t corev1.Taint) bool {
		return strings.HasPrefix(t.Key, "node.kubernetes.io/") // These follow the Node's conditions.
	})
	// These say which labels and taints come from the config.
	for _, record := range []string{v1alpha1.AnnotationRoleLabels, v1alpha1.AnnotationTaints} {
		if text := old.Annotations[record]; text != "" {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, record, text)
		}
	}
	return node
}

// limitToKubelet removes what a kubelet may not set. The controller brings back the config's part of that, and the
// bootstrap taint keeps pods away until it has.
func limitToKubelet(node *corev1.Node) {
	maps.DeleteFunc(node.Labels, func(key, _ string) bool { return !config.KubeletMaySet(key) })
	if record := node.Annotations[v1alpha1.AnnotationTaints]; record != "" {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == v1alpha1.TaintBootstrap || slices.Contains(strings.Split(record, ","), t.ToString())
		})
		bootstrap := corev1.Taint{Key: v1alpha1.TaintBootstrap, Effect: corev1.TaintEffectNoSchedule}
		node.Spec.Taints = append(node.Spec.Taints, bootstrap)
	}
	node.Annotations = nil
}
