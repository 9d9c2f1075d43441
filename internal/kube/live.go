package kube

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// liveObject is an object as the cluster has it. It is zero if the cluster has none.
type liveObject struct {
	Metadata metav1.ObjectMeta
	Status   struct{ Conditions []metav1.Condition }
	fields   any
}

func (c *Client) readLive(ctx context.Context, ref Ref) (live liveObject, err error) {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	location, err := c.locate(ctx, ref)
	if err != nil {
		return live, ignoreNotFound(err)
	}
	body, err := c.Get(ctx, location)
	if err != nil {
		return live, ignoreNotFound(err)
	}
	err = errors.Join(json.Unmarshal(body, &live), json.Unmarshal(body, &live.fields))
	return live, err
}

// satisfies reports whether an apply of the object would be of no use.
func (l liveObject) satisfies(object Object) bool {
	if object.Kind == kindCRD && !meta.IsStatusConditionTrue(l.Status.Conditions, conditionEstablished) {
		return false
	}
	var want any
	return json.Unmarshal(object.JSON, &want) == nil && covers(l.fields, want)
}

// covers reports whether decoded JSON has all of want. The server adds fields to a map, and leaves out empty ones.
func covers(have, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := have.(map[string]any)
		for key, value := range want {
			if !covers(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := have.([]any)
		return slices.EqualFunc(items, want, covers)
	}
	return have == want || have == nil && (want == "" || want == false)
}

// RefusedByRule reports whether an admission policy or a webhook has refused a request, or a webhook doesn't answer.
// The server gives these errors no type of their own.
func RefusedByRule(err error) bool {
	signs := []string{"ValidatingAdmissionPolicy '", "admission webhook \"", "failed calling webhook \""}
	return err != nil && slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(err.Error(), sign) })
}
