// Package agent is the node's side of a cluster upgrade. It carries out the node's OSUpgradeProgress objects with an
// upgrade.Updater, reports their status, and asks the controller for a turn for a manual upgrade.
package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/share"
)

const (
	// syncInterval is the time between reports of a download's progress, and between retries after an error.
	syncInterval = 3 * time.Second
	apiTimeout   = time.Minute
)

// Agent carries out the OSUpgradeProgress objects of one node. Its durable state is in the Updater's journal, so it
// can bring a status up to date after the API has been unreachable.
type Agent struct {
	Updater upgrade.Updater
	Client  *kube.Client
	Node    string
	// Site, if set, has the neighbours that may supply a release.
	Site *share.Site
	// TakesOrders is false on a node that is upgraded only by hand.
	TakesOrders bool
	// MayGoDown is the last check before a turn is used. The node's view of etcd is newer than the controller's.
	MayGoDown func(context.Context) error
	// GatewayAnswers reports whether the gateway answers now. If it does, it must also answer during the trial.
	GatewayAnswers func(context.Context) bool
	// RecordBaseline notes all else that works now. The progress object is nil for a manual upgrade.
	RecordBaseline func(ctx context.Context, key string, p *v1alpha1.OSUpgradeProgress) error
	Reboot         func() error
	// ReportDownload is given the reason why a download waits, and nil when it no longer does.
	ReportDownload func(error)

	job         *job
	rebooting   bool
	annotations kube.Annotations // what the Node is known to have
	annotatedAt time.Time
}

// Run works until ctx ends. The Updater must have recovered first.
func (a *Agent) Run(ctx context.Context) error {
	informer := kube.NewInformer(a.Client.Progresses(""), &v1alpha1.OSUpgradeProgress{}, "spec.nodeName="+a.Node)
	changed := make(chan struct{}, 1)
	notify := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { notify() },
		// Ignore changes to the status, or each report of progress would trigger the next one.
		UpdateFunc: func(before, after any) {
			if before.(metav1.Object).GetGeneration() != after.(metav1.Object).GetGeneration() {
				notify()
			}
		},
		DeleteFunc: func(any) { notify() },
	})
	if err != nil {
		return err
	}
	if a.TakesOrders {
		go informer.RunWithContext(ctx)
	}
	defer a.stopJobUnless("")
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-time.After(syncInterval):
		}
		err := a.sync(ctx, kube.Cached[*v1alpha1.OSUpgradeProgress](informer))
		if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			slog.Warn("upgrade: will try again", "cause", err)
		}
	}
}

func (a *Agent) sync(ctx context.Context, objects []*v1alpha1.OSUpgradeProgress) error {
	if a.rebooting {
		return nil
	}
	// Check the job before reading the journal, so that the journal has the outcome of a job that has ended.
	flashing := a.job != nil && a.job.running()
	attempt, err := a.Updater.Attempt()
	if err != nil {
		return err
	}
	if attempt.AwaitsTurn() {
		a.stopJobUnless("")
		return a.awaitTurn(ctx, attempt)
	}
	if p := sentBack(objects, attempt); p != nil {
		return a.goBack(ctx, p, attempt)
	}
	p := pick(objects, attempt)
	if p == nil {
		a.stopJobUnless("")
		return a.syncAnnotations(ctx, attempt.InProgress(), "")
	}
	order, invalid := orderOf(p)
	order.Site = a.Site
	order.Login = func(ctx context.Context) (outbound.Login, error) {
		return a.Client.Login(ctx, p.Namespace, p.Spec.CredentialsSecretRef)
	}
	f := facts{
		order: order, refusal: cmp.Or(upgrade.Off(a.Updater.Boot), invalid), turn: p.Spec.Turn, drain: p.Spec.Drain,
		slot: a.Updater.Boot.Slot, running: a.Updater.Boot.Manifest.Version, trial: a.Updater.Trial(), attempt: attempt,
		handOver: a.Updater.NeedsHandOver(attempt),
	}
	if a.stopJobUnless(order.Key) {
		f.flashing, f.flashed = flashing, *a.job.progress.Load()
		if !flashing {
			f.stageErr = a.job.err
		}
	}
	if f.turn && attempt.Phase == upgrade.Staged {
		f.blocker = a.MayGoDown(ctx)
	}
	status, act := decide(f, p.Status)
	// Annotate the Node first. The status write then confirms that the order still stands, and the annotation keeps
	// the turn even if the object is deleted right afterwards.
	if err := a.syncAnnotations(ctx, act == begin || attempt.InProgress(), ""); err != nil {
		return err
	}
	if err := a.report(ctx, p, status, act == begin); err != nil {
		return err
	}
	switch act {
	case stage:
		a.job = startJob(ctx, a.Updater, order, serverRetry, a.ReportDownload)
	case begin:
		return a.begin(ctx, order, p)
	case wait:
	}
	return nil
}

// stopJobUnless stops the running job unless it belongs to the order with that key.
func (a *Agent) stopJobUnless(key string) (kept bool) {
	if a.job != nil && a.job.key != key {
		a.job.stop()
		a.job = nil
	}
	return a.job != nil
}

// goBack does what `ctl rollback` does. If the node can't, it says why in the status, and stays as it is.
func (a *Agent) goBack(ctx context.Context, p *v1alpha1.OSUpgradeProgress, attempt upgrade.Attempt) error {
	order, _ := orderOf(p) // The order has been carried out, so it is valid.
	order.Key, order.ByHand = backPrefix+order.Key, true
	status := p.Status
	status.FailureReason = attempt.String()
	if attempt.Phase == upgrade.Committed || attempt.Phase == upgrade.Staged {
		err := a.Updater.StagePrevious(ctx, order)
		if err == nil {
			return a.Updater.Queue(ctx, order)
		} else if errors.Is(err, upgrade.ErrBusy) {
			return err
		}
		status.FailureReason = upgrade.ReasonOf(err)
	}
	return a.report(ctx, p, status, false)
}

func (a *Agent) begin(ctx context.Context, order upgrade.Order, p *v1alpha1.OSUpgradeProgress) error {
	if err := a.RecordBaseline(ctx, order.Key, p); err != nil {
		return err
	}
	if reboot, err := a.Updater.Begin(ctx, order, a.GatewayAnswers(ctx)); !reboot {
		return err
	}
	err := a.Reboot()
	a.rebooting = err == nil
	return err
}

// report writes the status of p. It fails with a conflict if p has changed since it was read.
func (a *Agent) report(ctx context.Context, p *v1alpha1.OSUpgradeProgress,
	status v1alpha1.OSUpgradeProgressStatus, always bool) error {
	if !always && equality.Semantic.DeepEqual(p.Status, status) {
		return nil
	}
	now := metav1.Now()
	status.LastUpdatedAt = &now
	if status.StartedAt == nil && status.Phase != v1alpha1.ProgressPending {
		status.StartedAt = &now
	}
	if status.Phase.Final() {
		status.CompletedAt = &now
	}
	next := p.DeepCopy()
	next.Status = status
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	_, err := kube.Change(ctx, a.Client.Progresses(p.Namespace), p, next, "status")
	return err
}
