// Package rollout is the upgrade controller. It resolves each OSUpgrade against
// its catalog, keeps an OSUpgradeProgress for each target node, gives the nodes
// their turns, and sets the role labels that a node may not set for itself.
//
// It keeps nothing outside the API. What to write is decided by pure functions
// of what is there, so it can stop and start again at any point.
package rollout

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
)

// Options are the controller's settings.
type Options struct {
	// Namespace is where the nodes mirror their MonoKSConfigs.
	Namespace string
}

const (
	// workers lets the rollouts go on beside a few catalogs that don't answer.
	workers = 8
	// syncTimeout bounds one task. It allows for an emulated board.
	syncTimeout = 2 * time.Minute
)

// task is an item of the work queue.
type task struct {
	kind   taskKind
	object cache.ObjectName
}

type taskKind string

const (
	taskResolve taskKind = "resolve" // one OSUpgrade
	taskLabel   taskKind = "label"   // one Node
	// All rollouts are one task, because they share the nodes and the turn.
	taskRollOut taskKind = "roll out"
)

type controller struct {
	client                               *kube.Client
	namespace                            string
	upgrades, progresses, nodes, mirrors cache.SharedIndexInformer
	queue                                workqueue.TypedRateLimitingInterface[task]
}

// Run is the controller, until ctx ends. It waits out an API server that is
// down. The client is v1alpha1.ControllerUser's, and a cluster runs only one.
func Run(ctx context.Context, client *kube.Client, options Options) error {
	if options.Namespace == "" {
		return errors.New("the controller needs the namespace of the nodes' MonoKSConfigs")
	}
	c := &controller{
		client:     client,
		namespace:  options.Namespace,
		upgrades:   kube.NewInformer(client.Upgrades(""), &v1alpha1.OSUpgrade{}, ""),
		progresses: kube.NewInformer(client.Progresses(""), &v1alpha1.OSUpgradeProgress{}, ""),
		nodes:      kube.NewInformer(client.Nodes(), &corev1.Node{}, ""),
		mirrors:    kube.NewInformer(client.Configs(options.Namespace), &v1alpha1.MonoKSConfig{}, ""),
		queue:      workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[task](250*time.Millisecond, time.Minute)),
	}
	var running sync.WaitGroup
	defer running.Wait()
	defer c.queue.ShutDown()

	informers := []cache.SharedIndexInformer{c.upgrades, c.progresses, c.nodes, c.mirrors}
	var synced []cache.InformerSynced
	for _, informer := range informers {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { c.changed(object, true) },
			UpdateFunc: func(_, object any) { c.changed(object, false) },
			DeleteFunc: func(any) { c.queue.Add(task{kind: taskRollOut}) },
		})
		if err != nil {
			return err
		}
		synced = append(synced, informer.HasSynced)
	}
	for _, informer := range informers {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	if cache.WaitForCacheSync(ctx.Done(), synced...) {
		for range workers {
			running.Go(func() { c.work(ctx) })
		}
	}
	<-ctx.Done()
	return nil
}

func (c *controller) changed(object any, added bool) {
	c.queue.Add(task{kind: taskRollOut})
	switch object := object.(type) {
	case *v1alpha1.OSUpgrade:
		// The status of a failed attempt must not start the next one early.
		if added || !seen(object) {
			c.queue.Add(task{taskResolve, cache.MetaObjectToName(object)})
		}
	case *corev1.Node:
		c.queue.Add(task{taskLabel, cache.ObjectName{Name: object.Name}})
	case *v1alpha1.MonoKSConfig:
		c.queue.Add(task{taskLabel, cache.ObjectName{Name: object.Name}})
	}
}

func (c *controller) work(ctx context.Context) {
	for {
		next, stopped := c.queue.Get()
		if stopped {
			return
		}
		if err := c.sync(ctx, next); err == nil {
			c.queue.Forget(next)
		} else if ctx.Err() == nil {
			if !apierrors.IsConflict(err) {
				slog.Warn("the controller will try again", "task", next.kind, "object", next.object.String(), "error", err)
			}
			c.queue.AddRateLimited(next)
		}
		c.queue.Done(next)
	}
}

func (c *controller) sync(ctx context.Context, t task) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	switch t.kind {
	case taskResolve:
		return c.resolve(ctx, t.object)
	case taskLabel:
		return c.label(ctx, t.object.Name)
	}
	return c.rollOut(ctx)
}
