package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/retry"
)

// objectTimeout bounds the work on one object. It allows for an emulated board.
const objectTimeout = 3 * time.Minute

// manifest is one document of a YAML stream.
type manifest struct {
	metav1.PartialObjectMetadata
	json []byte
}

// Apply creates or updates each object of a YAML stream, in order, by forced
// server-side apply. It waits for each CRD to be established. A stream that
// can't be read changes nothing. Nor does one whose schema revision the cluster
// has passed: after a fallback, that would prune the fields of the newer release.
func (c *Client) Apply(ctx context.Context, manifests []byte) error {
	objects, err := split(manifests)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if passed, err := c.hasNewer(ctx, object); err != nil || passed {
			return err
		}
	}
	for _, object := range objects {
		if err := c.apply(ctx, object); err != nil {
			return fmt.Errorf("apply %s %s: %w", object.Kind, object.Name, err)
		}
	}
	return nil
}

func (c *Client) hasNewer(ctx context.Context, object manifest) (bool, error) {
	ours := schemaRevision(object.PartialObjectMetadata)
	if ours == 0 {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	var live metav1.PartialObjectMetadata
	location, err := c.locate(ctx, object)
	if err == nil {
		err = c.getJSON(ctx, location, &live)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("read %s %s: %w", object.Kind, object.Name, err)
	}
	return schemaRevision(live) > ours, nil
}

// schemaRevision is 0 for an object that has none.
func schemaRevision(object metav1.PartialObjectMetadata) int {
	revision, _ := strconv.Atoi(object.Annotations[v1alpha1.AnnotationSchemaRevision])
	return revision
}

func split(stream []byte) ([]manifest, error) {
	var objects []manifest
	reader := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(stream)))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		var object manifest
		if err == nil {
			object.json, err = yaml.ToJSON(document)
		}
		if err == nil && string(object.json) == "null" {
			continue // Only comments.
		}
		if err == nil {
			err = json.Unmarshal(object.json, &object.PartialObjectMetadata)
		}
		if err == nil && (object.APIVersion == "" || object.Kind == "" || object.Name == "") {
			err = errors.New("it needs apiVersion, kind and metadata.name")
		}
		if err != nil {
			return nil, fmt.Errorf("manifest %d: %w", len(objects)+1, err)
		}
		objects = append(objects, object)
	}
}

func (c *Client) apply(ctx context.Context, object manifest) error {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	location, err := c.locate(ctx, object)
	if err != nil {
		return err
	}
	err = c.core.Patch(types.ApplyPatchType).AbsPath(location).
		Param("fieldManager", FieldManager).Param("force", "true").Param("fieldValidation", metav1.FieldValidationStrict).
		Body(object.json).Do(ctx).Error()
	if err != nil || object.Kind != "CustomResourceDefinition" {
		return err
	}
	return retry.Every(100*time.Millisecond).Do(ctx, func() error { return c.established(ctx, location) })
}

// locate returns an object's path on the server.
func (c *Client) locate(ctx context.Context, object manifest) (string, error) {
	group, err := schema.ParseGroupVersion(object.APIVersion)
	if err != nil {
		return "", err
	}
	location := path.Join(apiPath(group), group.String())
	var resource metav1.APIResource
	// Discovery lists a new CRD a moment after it is established.
	err = retry.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second, Attempts: 8}.Do(ctx, func() error {
		var served metav1.APIResourceList
		if err := c.getJSON(ctx, location, &served); err != nil && !apierrors.IsNotFound(err) {
			return retry.Permanent(err)
		}
		for _, resource = range served.APIResources {
			if resource.Kind == object.Kind && !strings.Contains(resource.Name, "/") {
				return nil
			}
		}
		return fmt.Errorf("the server has no such kind in %s", object.APIVersion)
	})
	if err != nil {
		// Permanent only ended the loop above. The caller may well try again.
		if retry.IsPermanent(err) {
			err = errors.Unwrap(err)
		}
		return "", err
	}
	if resource.Namespaced {
		location = path.Join(location, "namespaces", cmp.Or(object.Namespace, metav1.NamespaceDefault))
	}
	return path.Join(location, resource.Name, object.Name), nil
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
	return errors.New("the API server has not established it")
}

func (c *Client) getJSON(ctx context.Context, path string, into any) error {
	body, err := c.Get(ctx, path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
