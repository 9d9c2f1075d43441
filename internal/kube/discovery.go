package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/retry"
)

// ErrNoKind means that the server serves no kind of that name, in that version.
var ErrNoKind = errors.New("the server has no such kind")

// collection returns the URL path of ref's resource, in ref's version and namespace.
func (c *Client) collection(ctx context.Context, ref Ref) (string, error) {
	group := ref.groupVersion()
	location := path.Join(apiPath(group), group.String())
	var served metav1.APIResourceList
	if err := c.getJSON(ctx, location, &served); err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	for _, resource := range served.APIResources {
		if resource.Kind != ref.Kind || strings.Contains(resource.Name, "/") {
			continue
		}
		if resource.Namespaced {
			location = path.Join(location, "namespaces", cmp.Or(ref.Namespace, metav1.NamespaceDefault))
		}
		return path.Join(location, resource.Name), nil
	}
	return "", fmt.Errorf("%w in %s", ErrNoKind, ref.APIVersion)
}

// awaitKind calls collection, and retries while the kind is unknown: discovery lists
// a new CRD only a moment after it is established.
func (c *Client) awaitKind(ctx context.Context, ref Ref) (collection string, err error) {
	err = retry.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second, Attempts: 8}.Do(ctx, func() (err error) {
		if collection, err = c.collection(ctx, ref); errors.Is(err, ErrNoKind) {
			return err
		}
		return retry.Permanent(err)
	})
	// Permanent was only meant to end the loop above. Unwrap it, so that the caller can still retry.
	if retry.IsPermanent(err) {
		err = errors.Unwrap(err)
	}
	return collection, err
}

// locate returns an object's path, in another version if ref's is not served.
func (c *Client) locate(ctx context.Context, ref Ref) (string, error) {
	collection, err := c.collection(ctx, ref)
	if name := ref.groupVersion().Group; errors.Is(err, ErrNoKind) && name != "" {
		var group metav1.APIGroup
		if err := c.getJSON(ctx, path.Join("/apis", name), &group); ignoreNotFound(err) != nil {
			return "", err
		}
		for _, version := range group.Versions {
			ref.APIVersion = version.GroupVersion
			if collection, err = c.collection(ctx, ref); !errors.Is(err, ErrNoKind) {
				break
			}
		}
	}
	return path.Join(collection, ref.Name), err
}
