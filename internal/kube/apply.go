package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"monok8s.io/monok8s/api/v1alpha1"
)

// objectTimeout limits the requests for one object. It is long enough for an emulated board.
const objectTimeout = 3 * time.Minute

// Apply creates or updates each object of a YAML stream, in order, by forced server-side apply. It leaves an object
// that is right already, and waits for each CRD to be established. It changes nothing if the stream can't be parsed.
// It also changes nothing if the cluster has a newer schema revision: after a fallback, that would prune the newer
// release's fields.
func (c *Client) Apply(ctx context.Context, manifests []byte) error {
	objects, err := Parse(manifests)
	if err != nil {
		return err
	}
	return c.ApplyAll(ctx, objects)
}

// ApplyAll is Apply for objects that are parsed already.
func (c *Client) ApplyAll(ctx context.Context, objects []Object) error {
	var due []Object
	for _, object := range objects {
		live, err := c.readLive(ctx, object.Ref)
		if err != nil {
			return fmt.Errorf("read %s %s: %w", object.Kind, object.Name, err)
		}
		if ours := schemaRevision(object.annotations); ours > 0 && schemaRevision(live.Metadata.Annotations) > ours {
			return nil
		}
		if !live.satisfies(object) {
			due = append(due, object)
		}
	}
	for _, object := range due {
		if err := c.ApplyObject(ctx, object, FieldManager); err != nil {
			return fmt.Errorf("apply %s %s: %w", object.Kind, object.Name, err)
		}
	}
	return nil
}

// schemaRevision is 0 for an object that has none.
func schemaRevision(annotations map[string]string) int {
	revision, _ := strconv.Atoi(annotations[v1alpha1.AnnotationSchemaRevision])
	return revision
}

// ApplyObject creates or updates one object by forced server-side apply, and
// waits for a CRD to be established.
func (c *Client) ApplyObject(ctx context.Context, object Object, manager string) error {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	collection, err := c.awaitKind(ctx, object.Ref)
	if err != nil {
		return err
	}
	location := path.Join(collection, object.Name)
	err = c.applyRequest(location, object, manager).Do(ctx).Error()
	if err != nil || object.Kind != kindCRD {
		return err
	}
	return c.awaitEstablished(ctx, location)
}

func (c *Client) applyRequest(location string, object Object, manager string) *rest.Request {
	return c.core.Patch(types.ApplyPatchType).AbsPath(location).Body(object.JSON).
		Param("fieldManager", manager).Param("force", "true").Param("fieldValidation", metav1.FieldValidationStrict)
}

// CheckApply returns nil if ApplyObject would succeed. It changes nothing.
func (c *Client) CheckApply(ctx context.Context, object Object, manager string) error {
	_, err := c.PreviewApply(ctx, object, manager)
	return err
}

// PreviewApply returns the JSON of the object as ApplyObject would leave it. It changes nothing.
func (c *Client) PreviewApply(ctx context.Context, object Object, manager string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	collection, err := c.collection(ctx, object.Ref)
	if err != nil {
		return nil, err
	}
	request := c.applyRequest(path.Join(collection, object.Name), object, manager)
	result := request.Param("dryRun", metav1.DryRunAll).Do(ctx)
	body, _ := result.Raw() // Error returns the same failure, with the server's message.
	return body, result.Error()
}

// MergePatch changes an object. A missing object is not an error.
func (c *Client) MergePatch(ctx context.Context, ref Ref, patch []byte) error {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	location, err := c.locate(ctx, ref)
	if err == nil {
		err = c.core.Patch(types.MergePatchType).AbsPath(location).Body(patch).Do(ctx).Error()
	}
	return ignoreNotFound(err)
}

// CheckCreate returns nil if the server would accept the object, apart from a name
// that is taken. The server checks the name last, after validation and admission.
func (c *Client) CheckCreate(ctx context.Context, object Object) error {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	collection, err := c.collection(ctx, object.Ref)
	if err != nil {
		return err
	}
	err = c.core.Post().AbsPath(collection).Param("dryRun", metav1.DryRunAll).
		Param("fieldValidation", metav1.FieldValidationStrict).
		SetHeader("Content-Type", "application/json").Body(object.JSON).Do(ctx).Error()
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// Read reads an object through any version that serves its kind. It returns nil if there is no such object, or no
// such kind.
func Read[T any](ctx context.Context, c *Client, ref Ref) (*T, error) {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	live := new(T)
	location, err := c.locate(ctx, ref)
	if err == nil {
		err = c.getJSON(ctx, location, live)
	}
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return live, nil
}

// Metadata is Read for an object's metadata.
func (c *Client) Metadata(ctx context.Context, ref Ref) (*metav1.ObjectMeta, error) {
	live, err := Read[metav1.PartialObjectMetadata](ctx, c, ref)
	if live == nil {
		return nil, err
	}
	return &live.ObjectMeta, nil
}

// Delete starts the deletion of the object with that UID, and of its dependents. A missing object is not an error.
func (c *Client) Delete(ctx context.Context, ref Ref, uid types.UID) error {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	location, err := c.locate(ctx, ref)
	if err != nil {
		return ignoreNotFound(err)
	}
	// The server's default policy would orphan a Job's pods.
	options, err := json.Marshal(metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &uid}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if err != nil {
		return err
	}
	request := c.core.Delete().AbsPath(location).SetHeader("Content-Type", "application/json").Body(options)
	return ignoreNotFound(request.Do(ctx).Error())
}

// DeleteAll deletes those of the objects that exist.
func (c *Client) DeleteAll(ctx context.Context, objects []Object) error {
	for _, object := range objects {
		live, err := c.Metadata(ctx, object.Ref)
		if live != nil {
			err = c.Delete(ctx, object.Ref, live.UID)
		}
		if err != nil {
			return fmt.Errorf("delete %s: %w", object.Ref, err)
		}
	}
	return nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) || errors.Is(err, ErrNoKind) {
		return nil
	}
	return err
}

func (c *Client) getJSON(ctx context.Context, path string, into any) error {
	body, err := c.Get(ctx, path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
