package workload

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
)

const (
	fieldManager = "monok8s-manifests"
	// createdAnnotation marks the objects that a release created, as opposed to those that it found and changed. It is
	// part of the object, so it stays correct after a power cut.
	createdAnnotation = "monok8s.io/created-by-release"
	// goneTimeout allows for a pod's usual 30 seconds of grace.
	goneTimeout = 45 * time.Second

	kindCRD = "CustomResourceDefinition.apiextensions.k8s.io"
)

// holdsData are the kinds that are never deleted.
var holdsData = map[string]bool{
	"Namespace": true, "PersistentVolumeClaim": true, "PersistentVolume": true, kindCRD: true,
}

// replaceable are the kinds that have immutable fields and can be recreated with no loss. Deleting a StatefulSet or a
// custom resource may delete volumes.
var replaceable = map[string]bool{
	"Pod": true, "Service": true, "ConfigMap": true, "Secret": true, "Job.batch": true,
	"Deployment.apps": true, "DaemonSet.apps": true, "ReplicaSet.apps": true,
	"RoleBinding.rbac.authorization.k8s.io": true, "ClusterRoleBinding.rbac.authorization.k8s.io": true,
	"StorageClass.storage.k8s.io": true, "PriorityClass.scheduling.k8s.io": true,
}

// isOurs reports whether a release created an object. It also checks the field manager, because a copy made by hand
// has the annotation too.
func isOurs(live *metav1.ObjectMeta) bool {
	return live != nil && live.Annotations[createdAnnotation] == "true" &&
		slices.ContainsFunc(live.ManagedFields, func(f metav1.ManagedFieldsEntry) bool { return f.Manager == fieldManager })
}

// refusesAField distinguishes the server's own validation from an admission policy, which names no field.
func refusesAField(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsInvalid(err) && status.ErrStatus.Details != nil &&
		slices.ContainsFunc(status.ErrStatus.Details.Causes, func(c metav1.StatusCause) bool { return c.Field != "" })
}

// mayReplace reports whether an object may be deleted and recreated. It is false for a ConfigMap or Secret that
// someone else has added to.
func mayReplace(groupKind string, live *metav1.ObjectMeta) bool {
	if !isOurs(live) || !replaceable[groupKind] {
		return false
	}
	shared := slices.ContainsFunc(live.ManagedFields, func(f metav1.ManagedFieldsEntry) bool {
		return f.Manager != fieldManager
	})
	return !shared || groupKind != "ConfigMap" && groupKind != "Secret"
}

// put applies one object, and replaces it if the change can't be made in place.
func put(ctx context.Context, client *kube.Client, o kube.Object) error {
	live, err := update(ctx, client, &o)
	if !refusesAField(err) || !mayReplace(o.GroupKind(), live) {
		return err
	}
	// Check first, so that an invalid manifest doesn't delete the object that works.
	if err := client.CheckCreate(ctx, o); err != nil {
		return err
	}
	slog.Info("replacing an object that can't be changed in place", "object", o.Ref)
	if err := client.Delete(ctx, o.Ref, live.UID); err != nil {
		return err
	}
	if _, err := awaitDeletion(ctx, client, o.Ref); err != nil {
		return err
	}
	return client.ApplyObject(ctx, o, fieldManager)
}

// update prepares an object and applies it in place. It returns the metadata from before, or nil.
func update(ctx context.Context, client *kube.Client, o *kube.Object) (live *metav1.ObjectMeta, err error) {
	if live, err = awaitDeletion(ctx, client, o.Ref); err != nil {
		return nil, err
	}
	if o.JSON, err = prepare(o.JSON, live == nil || isOurs(live)); err != nil {
		return nil, err
	}
	return live, client.ApplyObject(ctx, *o, fieldManager)
}

// awaitDeletion returns an object's metadata, or nil if there is no object. It waits while the object is terminating,
// because it would accept an apply and then disappear.
func awaitDeletion(ctx context.Context, client *kube.Client, ref kube.Ref) (live *metav1.ObjectMeta, err error) {
	for start := time.Now(); time.Since(start) < goneTimeout; {
		if live, err = client.Metadata(ctx, ref); live == nil || live.DeletionTimestamp == nil {
			return live, err
		}
		if err := retry.Sleep(ctx, time.Second); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("the old one is still being deleted")
}

// prepare removes the fields that "kubectl get -o yaml" copies from another cluster, which this one would refuse. If
// ours is set, it marks the object as created by a release.
func prepare(manifest []byte, ours bool) ([]byte, error) {
	var o unstructured.Unstructured
	if err := o.UnmarshalJSON(manifest); err != nil {
		return nil, err
	}
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp",
		"managedFields", "selfLink"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	annotations := o.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	delete(annotations, createdAnnotation)
	if ours {
		annotations[createdAnnotation] = "true"
	}
	o.SetAnnotations(annotations)
	return json.Marshal(o.Object)
}

// prune deletes an object that the release has dropped, if a release created it.
func prune(ctx context.Context, client *kube.Client, ref kube.Ref, wanted []object) error {
	live, err := client.Metadata(ctx, ref)
	if err != nil || !isOurs(live) {
		return err
	}
	// The server ignores the namespace in the manifest of a cluster-wide object.
	if live.Namespace == "" && slices.ContainsFunc(wanted, func(o object) bool {
		return o.GroupKind() == ref.GroupKind() && o.Name == ref.Name
	}) {
		return nil
	}
	slog.Info("deleting an object that the release no longer has", "object", ref)
	return client.Delete(ctx, ref, live.UID)
}
