package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/internal/retry"
)

// nudgeEvery is longer than the 5 s that one of several API servers may wait on purpose.
const nudgeEvery = 10 * time.Second

var errNotEstablished = errors.New("the API server has not established it")

// awaitEstablished changes a CRD that is overdue. The API server accepts the
// names in one write, and establishes the CRD when it sees that change. If it
// stops in between, it does so only at another change, or five minutes after it starts.
func (c *Client) awaitEstablished(ctx context.Context, location string) error {
	since := time.Now()
	return retry.Every(100*time.Millisecond).Do(ctx, func() error {
		err := c.established(ctx, location)
		if !errors.Is(err, errNotEstablished) || time.Since(since) < nudgeEvery {
			return err
		}
		since = time.Now()
		nudge := fmt.Appendf(nil, `{"metadata": {"annotations": {"monok8s.io/nudged": %q}}}`, since.UTC().Format(time.RFC3339))
		return cmp.Or(c.core.Patch(types.MergePatchType).AbsPath(location).Body(nudge).Do(ctx).Error(), err)
	})
}

func (c *Client) established(ctx context.Context, location string) error {
	var crd struct {
		Status struct{ Conditions []metav1.Condition }
	}
	if err := c.getJSON(ctx, location, &crd); err != nil {
		return err
	}
	if meta.IsStatusConditionTrue(crd.Status.Conditions, "Established") {
		return nil
	}
	if names := meta.FindStatusCondition(crd.Status.Conditions, "NamesAccepted"); names != nil && names.Status == metav1.ConditionFalse {
		return errors.New(names.Message)
	}
	return errNotEstablished
}
