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

const kindCRD, conditionEstablished = "CustomResourceDefinition", "Established"

// nudgeEvery is longer than the 5 s by which a cluster with several API servers delays establishing a CRD.
const nudgeEvery = 10 * time.Second

var errNotEstablished = errors.New("the API server has not established it")

// awaitEstablished waits until a CRD is established, and annotates it if that takes too long. The API server accepts
// the names in one write, and establishes the CRD when it sees that write. If the server stops in between, it
// establishes the CRD only at the next change, or five minutes after it starts again.
func (c *Client) awaitEstablished(ctx context.Context, location string) error {
	since := time.Now()
	return retry.Every(100*time.Millisecond).Do(ctx, func() error {
		err := c.established(ctx, location)
		if !errors.Is(err, errNotEstablished) || time.Since(since) < nudgeEvery {
			return err
		}
		since = time.Now()
		nudge := fmt.Appendf(nil, `{"metadata": {"annotations": {"monok8s.io/nudged": %q}}}`,
			since.UTC().Format(time.RFC3339))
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
	if meta.IsStatusConditionTrue(crd.Status.Conditions, conditionEstablished) {
		return nil
	}
	names := meta.FindStatusCondition(crd.Status.Conditions, "NamesAccepted")
	if names != nil && names.Status == metav1.ConditionFalse {
		return errors.New(names.Message)
	}
	return errNotEstablished
}
