//go:build linux

package kubeapi

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
)

// Nodes owns the list of the cluster's Nodes. Only steps that come after Watch may read it.
type Nodes struct {
	Host *host.Host
	API  *Connection
	// Reach makes the other nodes and their pods reachable.
	Reach func(context.Context, []*corev1.Node) error

	informer cache.SharedIndexInformer
}

// Watch is the step that starts keeping the list, and the routes to the other nodes' pods.
func (n *Nodes) Watch(ctx context.Context) error {
	if n.informer == nil {
		n.informer = n.API.Own().NewNodeInformer()
		RunInformer(n.Host.Tasks, "listing the cluster's nodes", n.informer)
	}
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	if !cache.WaitForCacheSync(ctx.Done(), n.informer.HasSynced) {
		return errors.New("the cluster's nodes can't be listed; see `ctl logs agent`")
	}
	return n.Follow("following the cluster's nodes", func(ctx context.Context) error {
		nodes := n.All()
		return errors.Join(n.Host.State().Journal().SetOthers(len(nodes) > 1), n.Reach(ctx, nodes))
	})
}

// Informer returns the informer of the list, which is running.
func (n *Nodes) Informer() cache.SharedIndexInformer { return n.informer }

// SetOwnAnnotation writes an annotation of this node's Node, unless it has that value. An empty value removes it.
func (n *Nodes) SetOwnAnnotation(ctx context.Context, key, value string) error {
	if n.OwnAnnotation(key) == value {
		return nil
	}
	return n.API.Annotate(ctx, kube.Annotations{key: value})
}

// All returns the Nodes, in no order. The caller must not change them.
func (n *Nodes) All() []*corev1.Node { return kube.Cached[*corev1.Node](n.informer) }

// IsControlPlane reports whether the cluster has a control plane of that name.
func (n *Nodes) IsControlPlane(name string) bool {
	node, found := kube.Lookup[*corev1.Node](n.informer, "", name)
	return found && kube.IsControlPlane(node)
}

// IsFirstControlPlane reports whether no control plane that is up has a name before this node's. It picks the one for
// work that is safe to repeat, and only wasteful to do twice.
func (n *Nodes) IsFirstControlPlane() bool {
	return !slices.ContainsFunc(n.All(), func(node *corev1.Node) bool {
		return kube.IsControlPlane(node) && !kube.IsDown(node) && node.Name < n.API.NodeName()
	})
}

// OwnAnnotation returns an annotation of this node's Node, or "" if either is missing.
func (n *Nodes) OwnAnnotation(key string) string {
	if node, found := kube.Lookup[*corev1.Node](n.informer, "", n.API.NodeName()); found {
		return node.Annotations[key]
	}
	return ""
}

// Follow runs work as a task: at once, whenever a Node changes, and every 15 seconds.
func (n *Nodes) Follow(name string, work func(context.Context) error) error {
	return Follow(n.Host.Tasks, n.informer, name, work)
}

// RunInformer runs an informer as a task.
func RunInformer(runner *tasks.Runner, name string, informer cache.SharedIndexInformer) {
	runner.Start(name, func(ctx context.Context) error {
		informer.RunWithContext(ctx)
		return nil
	})
}

// Follow runs work as a task: at once, whenever an informer's objects change, and every 15 seconds.
func Follow(
	runner *tasks.Runner, informer cache.SharedIndexInformer, name string, work func(context.Context) error,
) error {
	const every = 15 * time.Second
	changed, err := kube.Changes(informer)
	if err != nil {
		return err
	}
	runner.StartLoop(tasks.Loop{
		Name: name, Run: work, StartNow: true, Wake: changed, Every: every, Retry: retry.Every(every),
		MinPause: time.Second, // A large cluster's Nodes change all the time.
	})
	return nil
}
