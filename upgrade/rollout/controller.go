// Package rollout is the upgrade controller. It resolves each OSUpgrade against
// its catalog, keeps an OSUpgradeProgress for each target node, drains the nodes
// and gives them their turns, and sets the role labels and taints that a node may
// not set for itself.
//
// It keeps nothing outside the API. What to write is decided by pure functions
// of what is there, so it can stop and start again at any point.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/election"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/upgrade/turn"
)

// Lease is the name of the Lease in kube-system for which all controllers of a cluster compete.
const Lease = "monok8s-controller"

// LeaseDuration is how long the other controllers wait for a leader that has stopped renewing the Lease.
const LeaseDuration = 24 * time.Second

// Options are the controller's settings.
type Options struct {
	// Namespace is where the nodes mirror their MonoKSConfigs.
	Namespace string
	// Name identifies this controller in the Lease.
	Name string
	// LeaseDuration, if set, overrides the constant LeaseDuration.
	LeaseDuration time.Duration
	// ReportLease, if set, is the election's Report.
	ReportLease func(error)
	// Metrics, if set, is where the controller registers its metrics.
	Metrics prometheus.Registerer
}

const (
	// workers is large enough that a few unresponsive catalog servers don't block the rollouts.
	workers = 8
	// syncTimeout bounds one task. It allows for an emulated board.
	syncTimeout = 2 * time.Minute
	// clockEvery is how often the controller checks whether a maintenance window has opened.
	clockEvery = 15 * time.Second
)

// task is an item of the work queue.
type task struct {
	kind   taskKind
	object cache.ObjectName
}

type taskKind string

const (
	taskResolve taskKind = "resolve" // one OSUpgrade
	taskReport  taskKind = "report"  // one OSUpgrade
	taskLabel   taskKind = "label"   // one Node
	taskDrain   taskKind = "drain"   // one Node
	// All rollouts are one task, because they share the nodes and the turns.
	taskRollOut taskKind = "roll out"
)

// controller is created each time this process acquires the Lease, and ends when it loses it.
type controller struct {
	client                               *kube.Client
	namespace                            string
	started                              time.Time
	metrics                              metrics
	upgrades, progresses, nodes, mirrors cache.SharedIndexInformer
	queue                                workqueue.TypedRateLimitingInterface[task]
	pendingWrites                        []pendingWrite // used only by taskRollOut
	lastSurvey                           *survey        // likewise
	// remotes has the *catalog.Remote of each upgrade, by its name.
	remotes sync.Map

	evictingDNS sync.Mutex

	mu     sync.Mutex
	drains map[string]drain
}

// Run runs the controller whenever it holds the Lease, until ctx ends. It keeps waiting while the API server is down.
// It passes the Lease to any controller with a later schema revision.
func Run(ctx context.Context, client *kube.Client, options Options) error {
	if options.Namespace == "" || options.Name == "" {
		return errors.New("the controller needs a name, and the namespace of the nodes' MonoKSConfigs")
	}
	m := newMetrics()
	if options.Metrics != nil {
		options.Metrics.MustRegister(m.leader, m.writes, m.upgrades, m.nodes)
	}
	return election.Candidate{
		Leases: client.Leases(metav1.NamespaceSystem), Lease: Lease, Name: options.Name,
		Duration: cmp.Or(options.LeaseDuration, LeaseDuration), Rank: func() int { return v1alpha1.SchemaRevision },
		Report: options.ReportLease,
	}.Run(ctx, func(ctx context.Context) error {
		m.leader.Set(1)
		defer m.leader.Set(0)
		defer m.observe(facts{})
		return newController(client, options.Namespace, m).run(ctx)
	})
}

func newController(client *kube.Client, namespace string, m metrics) *controller {
	return &controller{
		client: client, namespace: namespace, metrics: m, drains: map[string]drain{}, started: time.Now(),
		upgrades:   kube.NewInformer(client.Upgrades(""), &v1alpha1.OSUpgrade{}, ""),
		progresses: kube.NewInformer(client.Progresses(""), &v1alpha1.OSUpgradeProgress{}, ""),
		nodes:      client.NewNodeInformer(),
		mirrors:    kube.NewInformer(client.Configs(namespace), &v1alpha1.MonoKSConfig{}, ""),
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[task](250*time.Millisecond, time.Minute)),
	}
}

func (c *controller) run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	defer c.queue.ShutDown()

	informers := []cache.SharedIndexInformer{c.upgrades, c.progresses, c.nodes, c.mirrors}
	var synced []cache.InformerSynced
	for _, informer := range informers {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(object any) { c.changed(object, true) },
			UpdateFunc: func(before, after any) {
				c.changed(after, before.(metav1.Object).GetGeneration() != after.(metav1.Object).GetGeneration())
			},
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
	for retry.Sleep(ctx, clockEvery) == nil {
		c.queue.Add(task{kind: taskRollOut})
	}
	return nil
}

func (c *controller) changed(object any, newSpec bool) {
	c.queue.Add(task{kind: taskRollOut})
	switch object := object.(type) {
	case *v1alpha1.OSUpgrade:
		// Writing the status of a failed attempt must not start the next attempt before its backoff ends.
		if newSpec || !seen(object) {
			c.queue.Add(task{taskResolve, cache.MetaObjectToName(object)})
		}
		if len(object.Status.PendingReports) > 0 {
			c.queue.Add(task{taskReport, cache.MetaObjectToName(object)})
		}
	case *corev1.Node:
		c.queue.Add(task{taskLabel, cache.ObjectName{Name: object.Name}})
		if _, marked := turn.Marked.Get(object); marked {
			c.queue.Add(task{taskDrain, cache.ObjectName{Name: object.Name}})
		}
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
	case taskReport:
		return c.report(ctx, t.object)
	case taskDrain:
		return c.drain(ctx, t.object.Name)
	case taskLabel:
		return c.label(ctx, t.object.Name)
	}
	return c.rollOut(ctx)
}
