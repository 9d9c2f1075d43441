package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"monok8s.io/monok8s/internal/kube"
)

// Manifests are a release's manifests, and the cluster that they are for.
type Manifests struct {
	Client *kube.Client
	// Dir holds them, and need not exist. Namespace is where the inventory is kept.
	Dir, Namespace string
}

// run is one piece of work on the manifests, with the inventory as it was read at the start.
type run struct {
	record
	set     Set
	objects []object
	old     inventory
}

func (m Manifests) start(ctx context.Context) (r *run, err error) {
	r = &run{record: record{client: m.Client, namespace: m.Namespace}}
	if _, err := os.Stat(m.Dir); !errors.Is(err, fs.ErrNotExist) {
		if r.set, err = Read(m.Dir); err != nil {
			return nil, err
		}
	}
	r.objects = r.set.inOrder()
	r.old, err = r.load(ctx)
	return r, err
}

// Apply makes the cluster match the manifests for good. It completes their own trial, and undoes that of any others.
// It writes nothing if the inventory says that they are applied. Its error names each object that failed, and the next
// call tries only those.
func (m Manifests) Apply(ctx context.Context) error {
	r, err := m.start(ctx)
	if err != nil {
		return err
	}
	if err := r.undoOthers(ctx); err != nil {
		return err
	}
	now := r.old.toward(r.objects)
	if err := r.save(ctx, now); err != nil {
		return err
	}

	// Delete first, because a dropped object may hold a port or a host name that its successor needs.
	var errs []error
	now.Dropped, err = r.pruneAll(ctx, now.Dropped)
	for i, o := range r.objects {
		if now.Objects[i].Applied {
			continue
		}
		if ctx.Err() != nil {
			return errors.Join(append(errs, ctx.Err())...)
		}
		if err := put(ctx, r.client, o.Object); err != nil {
			errs = append(errs, fmt.Errorf("%s (%s): %w", o.Ref, o.place(), err))
			continue
		}
		now.Objects[i].Applied = true
	}
	return errors.Join(err, errors.Join(errs...), r.save(ctx, now))
}

// pruneAll deletes objects, the last one first, and returns those that are left.
func (r *run) pruneAll(ctx context.Context, refs []kube.Ref) (left []kube.Ref, err error) {
	for _, ref := range slices.Backward(refs) {
		if failure := prune(ctx, r.client, ref, r.objects); failure != nil {
			left, err = slices.Insert(left, 0, ref), errors.Join(err, fmt.Errorf("deleting %s: %w", ref, failure))
		}
	}
	return left, err
}

// inOrder returns the objects, with the kinds that others depend on first.
func (s Set) inOrder() []object {
	early := map[string]int{"Namespace": -2, kindCRD: -1}
	return slices.SortedStableFunc(slices.Values(s.objects), func(a, b object) int {
		return cmp.Compare(early[a.GroupKind()], early[b.GroupKind()])
	})
}
