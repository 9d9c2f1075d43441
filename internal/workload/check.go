package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"monok8s.io/monok8s/internal/kube"
)

// Verdict is what an API server says about one object.
type Verdict struct {
	Object string `json:"object"`
	Place  string `json:"place"`
	// Error is why the server would refuse the object.
	Error string `json:"error,omitempty"`
	// Needs names another object of the set, without which the server can't check this one.
	Needs string `json:"needs,omitempty"`

	cause error // of Error
}

// Check asks an API server whether it would accept each object, and changes nothing. An object whose namespace the
// set has yet to create is checked in the default namespace.
func (s Set) Check(ctx context.Context, client *kube.Client) ([]Verdict, error) {
	var newNamespaces []string
	var verdicts []Verdict
	for _, o := range s.inOrder() {
		verdict := Verdict{Object: o.String(), Place: o.place()}
		live, err := client.Metadata(ctx, o.Ref)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", o.Ref, err)
		}
		if o.GroupKind() == "Namespace" && live == nil {
			newNamespaces = append(newNamespaces, o.Name)
		}
		if slices.Contains(newNamespaces, o.Namespace) {
			o.Namespace = metav1.NamespaceDefault
		}
		if err := check(ctx, client, o.Object, live); err != nil {
			if verdict.Needs = s.missingFor(o.Ref, err); verdict.Needs == "" {
				verdict.Error, verdict.cause = err.Error(), err
			}
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts, ctx.Err()
}

// check is a dry run of put.
func check(ctx context.Context, client *kube.Client, o kube.Object, live *metav1.ObjectMeta) error {
	prepared, err := prepare(o.JSON, live == nil || isOurs(live))
	if err != nil {
		return err
	}
	var fields unstructured.Unstructured
	if err := fields.UnmarshalJSON(prepared); err != nil {
		return err
	}
	fields.SetNamespace(o.Namespace)
	if o.JSON, err = json.Marshal(fields.Object); err != nil {
		return err
	}
	if live != nil {
		err := client.CheckApply(ctx, o, fieldManager)
		if !refusesAField(err) || !mayReplace(o.GroupKind(), live) {
			return err
		}
	}
	return client.CheckCreate(ctx, o)
}

// neededByPods are the kinds that the server looks up when it admits a pod.
var neededByPods = []string{"ServiceAccount", "PriorityClass", "RuntimeClass"}

// missingFor returns the object of the set whose absence explains an error, or "".
func (s Set) missingFor(ref kube.Ref, err error) string {
	for _, o := range s.objects {
		definesKind := errors.Is(err, kube.ErrNoKind) && o.defines(ref)
		isNamed := ref.GroupKind() == "Pod" && apierrors.IsForbidden(err) && slices.Contains(neededByPods, o.Kind) &&
			strings.Contains(strings.ToLower(err.Error()), strings.ToLower(o.Kind))
		if definesKind || isNamed {
			return o.String()
		}
	}
	return ""
}

// defines reports whether o is the CRD of ref's kind and version.
func (o object) defines(ref kube.Ref) bool {
	var crd struct {
		Spec struct {
			Group    string
			Names    struct{ Kind string }
			Versions []struct{ Name string }
		}
	}
	if o.GroupKind() != kindCRD || json.Unmarshal(o.JSON, &crd) != nil || crd.Spec.Names.Kind != ref.Kind {
		return false
	}
	return slices.ContainsFunc(crd.Spec.Versions, func(v struct{ Name string }) bool {
		return ref.APIVersion == crd.Spec.Group+"/"+v.Name
	})
}
