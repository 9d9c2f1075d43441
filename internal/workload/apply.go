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

// Apply makes the cluster match the manifests in dir, which need not exist. It keeps its inventory in namespace, and
// writes nothing if the inventory says that they are applied. Its error names each object that failed, and the next
// call tries only those.
func Apply(ctx context.Context, client *kube.Client, dir, namespace string) error {
	var set Set
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		if set, err = Read(dir); err != nil {
			return err
		}
	}
	objects := set.inOrder()
	record := record{client: client, namespace: namespace}
	old, err := record.load(ctx)
	if err != nil {
		return err
	}
	now := old.toward(objects)
	if err := record.save(ctx, now); err != nil {
		return err
	}

	// Delete first, because a dropped object may hold a port or a host name that its successor needs.
	var errs []error
	for i, ref := range slices.Backward(now.Dropped) {
		if err := prune(ctx, client, ref, objects); err != nil {
			errs = append(errs, fmt.Errorf("deleting %s: %w", ref, err))
			continue
		}
		now.Dropped = slices.Delete(now.Dropped, i, i+1)
	}
	for i, o := range objects {
		if now.Objects[i].Applied {
			continue
		}
		if ctx.Err() != nil {
			return errors.Join(append(errs, ctx.Err())...)
		}
		if err := put(ctx, client, o.Object); err != nil {
			errs = append(errs, fmt.Errorf("%s (%s): %w", o.Ref, o.place(), err))
			continue
		}
		now.Objects[i].Applied = true
	}
	return errors.Join(append(errs, record.save(ctx, now))...)
}

// inOrder returns the objects, with the kinds that others depend on first.
func (s Set) inOrder() []object {
	early := map[string]int{"Namespace": -2, kindCRD: -1}
	return slices.SortedStableFunc(slices.Values(s.objects), func(a, b object) int {
		return cmp.Compare(early[a.GroupKind()], early[b.GroupKind()])
	})
}
