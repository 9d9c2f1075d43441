package kube

import (
	"context"
	"encoding/json"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Patcher is any of Client's typed clients.
type Patcher[T any] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte,
		options metav1.PatchOptions, subresources ...string) (T, error)
}

// Change writes what differs between before and after. Like an update it fails
// with a conflict if the object has changed since before. Unlike one it keeps
// the fields that this release doesn't know.
func Change[T metav1.Object](ctx context.Context, client Patcher[T], before, after T,
	subresource ...string) (changed T, err error) {
	from, err := json.Marshal(before)
	if err != nil {
		return changed, err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return changed, err
	}
	// Remove the resourceVersion from one side, so that it goes into the patch, where it is a precondition.
	if from, err = jsonpatch.MergePatch(from, []byte(`{"metadata": {"resourceVersion": null}}`)); err != nil {
		return changed, err
	}
	patch, err := jsonpatch.CreateMergePatch(from, to)
	if err != nil {
		return changed, err
	}
	return client.Patch(ctx, before.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, subresource...)
}

// MetadataPatch is part of a JSON merge patch, where nil removes a key. A ResourceVersion is a precondition.
type MetadataPatch struct {
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
}

// Empty reports whether the patch changes nothing.
func (p MetadataPatch) Empty() bool { return len(p.Labels)+len(p.Annotations) == 0 }

// PatchNode patches a Node's metadata. It makes no request for an empty patch.
func (c *Client) PatchNode(ctx context.Context, node string, patch MetadataPatch) error {
	if patch.Empty() {
		return nil
	}
	body, err := json.Marshal(map[string]MetadataPatch{"metadata": patch})
	if err == nil {
		_, err = c.Nodes().Patch(ctx, node, types.MergePatchType, body, metav1.PatchOptions{})
	}
	return err
}

// Annotations are changes to an object's annotations. An empty value removes its key.
type Annotations map[string]string

// Annotate changes a Node's annotations, with no precondition.
func (c *Client) Annotate(ctx context.Context, node string, changes Annotations) error {
	patch := MetadataPatch{Annotations: map[string]*string{}}
	for key, value := range changes {
		patch.Annotations[key] = nil
		if value != "" {
			patch.Annotations[key] = &value
		}
	}
	return c.PatchNode(ctx, node, patch)
}
