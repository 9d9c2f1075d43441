package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/readiness"
)

// Trial lists what a set of manifests changes before it is applied for good. All of that can be undone. The inventory
// has the list from before the first change.
type Trial struct {
	Previous inventory `json:"previous"`
	// Before is what worked before the first change.
	Before readiness.Survey `json:"before"`

	Added   []kube.Ref `json:"added,omitempty"`
	Changed []kube.Ref `json:"changed,omitempty"`
	// Stopped are the dropped workloads, which have no pods meanwhile.
	Stopped []kube.Ref `json:"stopped,omitempty"`
	// Restarted are the workloads that read a changed ConfigMap or Secret.
	Restarted []kube.Ref `json:"restarted,omitempty"`
	// InPlace is true if they are restarted by deleting their pods.
	InPlace bool `json:"inPlace,omitempty"`
	// Dropped are the objects that the commit deletes.
	Dropped []kube.Ref `json:"dropped,omitempty"`
	// Failure is set from before the undo starts, if the release stays.
	Failure *Failure `json:"failure,omitempty"`
}

// Failure is why a release's manifests were undone.
type Failure struct {
	Release string `json:"release"`
	Reason  string `json:"reason"`
	// Retry is the OSUpgrade's counter at that time.
	Retry int32 `json:"retry,omitempty"`
}

// State is how far the cluster is with the manifests.
type State struct {
	// Current is true if they are the set that the cluster has for good.
	Current bool
	// Trial is that of any set, and Failure the last one's.
	Trial   *Trial
	Failure *Failure
}

// State reads the inventory.
func (m Manifests) State(ctx context.Context) (State, error) {
	r, err := m.start(ctx)
	if err != nil {
		return State{}, err
	}
	return State{Current: r.old.has(r.objects) && r.old.Trial == nil, Trial: r.old.Trial, Failure: r.old.Failure}, nil
}

// ErrNoTrial means that the manifests can't be tried in a way that could be undone. They wait for the commit.
var ErrNoTrial = errors.New("the manifests wait for the commit")

// TryOptions describe the cluster before a trial.
type TryOptions struct {
	Before readiness.Survey
	// OldReleaseUndoes is false if the fallback may be a release that only applies its own manifests again.
	OldReleaseUndoes bool
	// Alone is true on a lone node, which may have no room for a new pod beside an old one.
	Alone bool
}

// Try applies the manifests as far as that can be undone, or continues to. It deletes nothing. Apply ends the trial, and
// so does Undo, or the Apply of other manifests. The trial is empty if the cluster has these manifests already.
func (m Manifests) Try(ctx context.Context, options TryOptions) (Trial, error) {
	r, err := m.start(ctx)
	if err == nil {
		err = r.undoOthers(ctx)
	}
	if err == nil && !r.old.has(r.objects) {
		err = r.begin(ctx, options)
	}
	if err != nil || r.old.Trial == nil {
		return Trial{}, err
	}
	return r.change(ctx)
}

func (r *run) begin(ctx context.Context, options TryOptions) error {
	p, err := r.plan(ctx)
	if err != nil {
		return err
	}
	isStatefulSet := func(ref kube.Ref) bool { return ref.Kind == "StatefulSet" }
	if !options.OldReleaseUndoes && (p.adopts || len(p.Restarted) > 0 || slices.ContainsFunc(p.Changed, isStatefulSet)) {
		return fmt.Errorf("%w, because the old release could not undo them", ErrNoTrial)
	}
	next := r.old.toward(r.objects)
	p.Before, p.Dropped, p.Previous.Failure = options.Before, slices.Clone(next.Dropped), nil
	p.InPlace, p.Before.Broken = options.Alone, slices.Clone(p.Before.Broken)
	for _, ref := range p.Changed {
		if !readiness.IsWorkload(ref) {
			continue
		}
		if failed, err := readiness.HasFailed(ctx, r.client, ref); err != nil {
			return err
		} else if failed {
			p.Before.Broken = append(p.Before.Broken, nameOf(ref))
		}
	}
	if p.Previous.Dropped, err = r.saveUndo(ctx, p.undo); err == nil {
		next.Dropped, next.Trial = p.Previous.toward(r.objects).Dropped, &p.Trial
		err = r.save(ctx, next)
	}
	if kube.RefusedByRule(err) {
		return fmt.Errorf("%w, because a rule refuses the record of their trial: %w", ErrNoTrial, err)
	}
	r.old = next
	return err
}

// change makes the trial's changes, and returns it without the objects that have to wait after all.
func (r *run) change(ctx context.Context) (trial Trial, err error) {
	trial = *r.old.Trial
	for _, ref := range trial.Stopped {
		stopped, err := r.stopped(ctx, ref)
		if err == nil && stopped != nil {
			err = r.client.ApplyObject(ctx, *stopped, fieldManager)
		}
		if err != nil {
			return trial, fmt.Errorf("stopping %s: %w", ref, err)
		}
	}
	var errs []error
	for _, o := range r.objects {
		if !includes(trial.Added, o.Ref) && !includes(trial.Changed, o.Ref) {
			continue
		}
		if _, err := update(ctx, r.client, &o.Object); err != nil && r.tolerates(o.Ref, err) {
			trial.Added = slices.DeleteFunc(slices.Clone(trial.Added), func(ref kube.Ref) bool { return same(ref, o.Ref) })
		} else if err != nil {
			errs = append(errs, refusal(o, err)) // It may need a webhook that comes later in the set.
		}
	}
	if len(errs) > 0 {
		return trial, errors.Join(errs...)
	}
	return trial, r.restart(ctx, trial, r.old.Set)
}

// Preflight returns an error if the server would refuse one of the manifests. It changes nothing.
func (m Manifests) Preflight(ctx context.Context) error {
	r, err := m.start(ctx)
	if err != nil || r.old.has(r.objects) {
		return err
	}
	verdicts, err := r.set.Check(ctx, r.client)
	for i, verdict := range verdicts {
		o := r.objects[i]
		// The set may change the CRD, and a claim's change waits for the commit.
		unsure := r.definitionOf(o.Ref) != kube.Ref{} || isVolume(o.Ref)
		if verdict.cause != nil && !unsure && !r.tolerates(o.Ref, verdict.cause) {
			return refusal(o, verdict.cause)
		}
	}
	return err
}

// Check returns nil if the workloads that the trial adds or changes are ready, unless they were broken before, and if
// the others have as many working pods as in least. The watcher must have been given the pods of all nodes.
func (t Trial) Check(ctx context.Context, client *kube.Client, watcher *readiness.Watcher, least map[string]int) error {
	least = maps.Clone(least)
	for _, ref := range t.Dropped {
		delete(least, nameOf(ref))
	}
	if err := watcher.CheckCounts(ctx, least); err != nil {
		return err
	}
	for _, ref := range slices.Concat(t.Changed, t.Restarted, t.Added) {
		if !readiness.IsWorkload(ref) || t.Before.WasBroken(nameOf(ref)) {
			continue
		}
		// Someone may have deleted it since, and a Job may delete itself.
		if err := watcher.CheckWorkload(ctx, client, ref); err != nil && !errors.Is(err, readiness.ErrMissing) {
			return err
		}
	}
	return nil
}

// nameOf returns a workload's name in a survey.
func nameOf(ref kube.Ref) string {
	ref.Namespace = cmp.Or(ref.Namespace, metav1.NamespaceDefault)
	return ref.String()
}
