package rollout

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/internal/retry"
)

// pendingWrite is a write that an informer's cache may not show yet. A stale cache could make the controller give out
// a turn twice, so it decides nothing until the caches show all of its writes.
type pendingWrite struct {
	informer cache.SharedIndexInformer
	key      string
	// version is the object's resourceVersion after the write. If the response was lost, read fetches it.
	version string
	read    func(context.Context) (metav1.Object, error)
}

var errStale = errors.New("the controller's caches are behind its own writes")

func (c *controller) awaitPendingWrites(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for len(c.pendingWrites) > 0 {
		if err := c.pendingWrites[0].await(ctx); err != nil {
			return err
		}
		c.pendingWrites = c.pendingWrites[1:]
	}
	return nil
}

func (e *pendingWrite) await(ctx context.Context) error {
	return retry.Backoff{First: time.Millisecond, Max: 250 * time.Millisecond}.Do(ctx, func() error {
		cached, there, _ := e.informer.GetStore().GetByKey(e.key) // A store is a map, and its error is always nil.
		if there && e.version != "" {
			if order, err := resourceversion.CompareResourceVersion(cached.(metav1.Object).GetResourceVersion(),
				e.version); err != nil || order >= 0 {
				return nil
			}
			return errStale
		}
		// The cache may not have seen the object yet, or the object may have been deleted.
		live, err := e.read(ctx)
		switch {
		case apierrors.IsNotFound(err) && !there:
			return nil
		case err == nil:
			e.version = live.GetResourceVersion()
		case !apierrors.IsNotFound(err):
			return retry.Permanent(err)
		}
		return errStale
	})
}

func pendingWriteOf[T metav1.Object](informer cache.SharedIndexInformer, object T,
	get func(context.Context, string, metav1.GetOptions) (T, error)) pendingWrite {
	name := cache.MetaObjectToName(object)
	return pendingWrite{informer: informer, key: name.String(), read: func(ctx context.Context) (metav1.Object, error) {
		return get(ctx, name.Name, metav1.GetOptions{})
	}}
}
