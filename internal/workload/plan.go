package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
)

// plan is what a trial would do. It is made by dry runs.
type plan struct {
	Trial
	// undo has, for each object in Changed and Stopped, the manifest that restores it.
	undo []kube.Object
	// adopts is true if a changed object is not in the last set, so that applying that set again would not restore it.
	adopts bool
}

func (r *run) plan(ctx context.Context) (p plan, err error) {
	p.Previous = r.old
	for _, ref := range r.old.toward(r.objects).Dropped {
		stopped, err := r.stopped(ctx, ref)
		if err == nil && stopped != nil {
			_, err = p.addChange(ctx, r.client, *stopped, &p.Stopped)
		}
		if err != nil {
			return p, fmt.Errorf("%s, which the release drops: %w", ref, err)
		}
	}
	for _, o := range r.objects {
		live, err := r.client.Metadata(ctx, o.Ref)
		switch {
		case err != nil:
		case live == nil:
			p.Added = append(p.Added, o.Ref)
		case !isVolume(o.Ref):
			err = r.planChange(ctx, &p, o.Object, live)
		}
		// A dry run goes by the old CRD, so an object that needs the new one waits for the commit.
		if err != nil && !r.tolerates(o.Ref, err) && !includes(p.Changed, r.definitionOf(o.Ref)) {
			return p, refusal(o, err)
		}
	}
	p.Restarted, err = r.usersOf(ctx, p.Changed)
	return p, err
}

// isVolume reports whether a change of an object can't be undone, because a volume can't shrink again.
func isVolume(ref kube.Ref) bool {
	return ref.Kind == "PersistentVolumeClaim" || ref.Kind == "PersistentVolume"
}

// definitionOf returns the set's CRD for an object, or the zero Ref.
func (r *run) definitionOf(ref kube.Ref) kube.Ref {
	if i := slices.IndexFunc(r.objects, func(o object) bool { return o.defines(ref) }); i >= 0 {
		return r.objects[i].Ref
	}
	return kube.Ref{}
}

// planChange leaves out an object that can only be deleted and made again. That waits for the commit.
func (r *run) planChange(ctx context.Context, p *plan, o kube.Object, live *metav1.ObjectMeta) (err error) {
	if o.JSON, err = prepare(o.JSON, isOurs(live)); err != nil {
		return err
	}
	changes, err := p.addChange(ctx, r.client, o, &p.Changed)
	if refusesAField(err) && mayReplace(o.GroupKind(), live) {
		return r.client.CheckCreate(ctx, o)
	}
	p.adopts = p.adopts || changes && r.old.index(o.Ref) < 0
	return err
}

// addChange adds an object to a list of the plan, if applying it would change anything.
func (p *plan) addChange(ctx context.Context, client *kube.Client, o kube.Object, list *[]kube.Ref) (bool, error) {
	before, err := kube.Read[unstructured.Unstructured](ctx, client, o.Ref)
	if before == nil {
		return false, err
	}
	preview, err := client.PreviewApply(ctx, o, fieldManager)
	after := new(unstructured.Unstructured)
	if err != nil {
		return false, err
	} else if err := after.UnmarshalJSON(preview); err != nil {
		return false, err
	}
	undo, err := ownedFields(before, after).manifestOf(before).MarshalJSON()
	if err != nil || reflect.DeepEqual(content(before), content(after)) {
		return false, err
	}
	*list, p.undo = append(*list, o.Ref), append(p.undo, kube.Object{Ref: o.Ref, JSON: undo})
	return true, nil
}

// content returns an object without what the server keeps about it.
func content(o *unstructured.Unstructured) *unstructured.Unstructured {
	o = o.DeepCopy()
	o.SetManagedFields(nil)
	o.SetResourceVersion("")
	o.SetGeneration(0)
	delete(o.Object, "status")
	return o
}

// stopped returns a manifest that leaves a dropped workload without pods, or nil for any other object. Its pods could
// hold the port or the volume that its successor needs, and nothing may be deleted before the commit.
func (r *run) stopped(ctx context.Context, ref kube.Ref) (*kube.Object, error) {
	kind := ref.GroupKind()
	if kind != "Deployment.apps" && kind != "StatefulSet.apps" && kind != "DaemonSet.apps" {
		return nil, nil
	}
	live, err := kube.Read[unstructured.Unstructured](ctx, r.client, ref)
	if live == nil ||
		!isOurs(&metav1.ObjectMeta{Annotations: live.GetAnnotations(), ManagedFields: live.GetManagedFields()}) {
		return nil, err
	}
	manifest := ownedFields(live).manifestOf(live)
	policy, _, _ := unstructured.NestedString(live.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled")
	switch {
	case policy == "Delete":
		return nil, nil
	case kind == "DaemonSet.apps":
		err = unstructured.SetNestedField(manifest.Object, "true", "spec", "template", "spec", "nodeSelector",
			"monok8s.io/no-such-node")
	default:
		err = unstructured.SetNestedField(manifest.Object, int64(0), "spec", "replicas")
	}
	text, encodeErr := manifest.MarshalJSON()
	return &kube.Object{Ref: ref, JSON: text}, cmp.Or(err, encodeErr)
}

// tolerates reports whether the server's refusal of an object must not fail a release: the last release's object was
// refused too, or the obstacle may be one that this release removes after its commit.
func (r *run) tolerates(ref kube.Ref, err error) bool {
	dropped := r.old.toward(r.objects).Dropped
	last := r.old
	if last.Trial != nil {
		last = last.Trial.Previous
	}
	isRule := func(ref kube.Ref) bool { return strings.HasPrefix(ref.APIVersion, "admissionregistration.k8s.io/") }
	// A dropped Ingress may hold the host name, and a dropped Service the port.
	isRival := func(other kube.Ref) bool { return other.GroupKind() == ref.GroupKind() && !isUndoSecret(other) }
	switch {
	case slices.ContainsFunc(last.Objects, func(e entry) bool { return !e.Applied && same(e.Ref, ref) }):
		return true
	case kube.RefusedByRule(err):
		return slices.ContainsFunc(dropped, isRule) || slices.ContainsFunc(dropped, isRival)
	}
	return strings.Contains(err.Error(), "already allocated") && slices.ContainsFunc(dropped, isRival)
}

// refusal names the object in an error. That is permanent if the object itself is at fault.
func refusal(o object, err error) error {
	// The server reports a field that its schema lacks as an internal error.
	final := apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		strings.Contains(err.Error(), "typed patch object")
	if _, answered := errors.AsType[*apierrors.StatusError](err); !answered && !errors.Is(err, kube.ErrNoKind) {
		return fmt.Errorf("%s (%s): %w", o.Ref, o.place(), err)
	}
	err = fmt.Errorf("the API server refuses %s (%s): %w", o.Ref, o.place(), err)
	if final {
		return retry.Permanent(err)
	}
	return err
}

func same(a, b kube.Ref) bool { return identify(a) == identify(b) }

func includes(refs []kube.Ref, ref kube.Ref) bool {
	return slices.ContainsFunc(refs, func(other kube.Ref) bool { return same(other, ref) })
}
