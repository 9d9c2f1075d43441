package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
)

const (
	wantsProvisioner = "volume.kubernetes.io/storage-provisioner"
	selectedNode     = "volume.kubernetes.io/selected-node"
)

// Provisioner is a control plane's part. Each of its writes is safe to repeat, also by two control planes at once.
type Provisioner struct {
	Client *kube.Client
	// FolderOn returns the folder in which a node wants its new volumes.
	FolderOn func(ctx context.Context, node string) (string, error)
}

// Sync makes, grows and deletes PersistentVolumes. It doesn't change its arguments.
func (p Provisioner) Sync(
	ctx context.Context, claims []*corev1.PersistentVolumeClaim, volumes []*corev1.PersistentVolume, nodes []*corev1.Node,
) (err error) {
	nodeNamed, volumeNamed := map[string]*corev1.Node{}, map[string]*corev1.PersistentVolume{}
	for _, node := range nodes {
		nodeNamed[node.Name] = node
	}
	note := func(what string, failure error) {
		// After those errors an informer has news, and there is another round.
		if failure != nil && !apierrors.IsConflict(failure) && !apierrors.IsAlreadyExists(failure) {
			err = errors.Join(err, fmt.Errorf("%s: %w", what, failure))
		}
	}
	for _, volume := range volumes {
		if volumeNamed[volume.Name] = volume; NodeOf(volume) != "" {
			if failure := p.syncVolume(ctx, volume, nodeNamed[NodeOf(volume)]); !apierrors.IsNotFound(failure) {
				note(Describe(volume), failure)
			}
		}
	}
	for _, claim := range claims {
		name, volume := "the claim "+claim.Namespace+"/"+claim.Name, volumeNamed[claim.Spec.VolumeName]
		switch {
		case claim.DeletionTimestamp != nil:
		case volume != nil && NodeOf(volume) != "" && claim.Status.Phase == corev1.ClaimBound:
			note(name, p.grow(ctx, claim, volume))
		case claim.Spec.VolumeName == "" && claim.Annotations[wantsProvisioner] == ProvisionerName &&
			volumeNamed[volumeNameFor(claim)] == nil:
			note(name, p.provision(ctx, claim, nodeNamed[claim.Annotations[selectedNode]]))
		}
	}
	return err
}

func volumeNameFor(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

// refusal returns why a claim can get no folder, or "".
func refusal(claim *corev1.PersistentVolumeClaim, node *corev1.Node) string {
	switch spec := claim.Spec; {
	case spec.VolumeMode != nil && *spec.VolumeMode == corev1.PersistentVolumeBlock:
		return "a local volume is a folder, so its volumeMode can't be Block"
	case spec.DataSource != nil || spec.DataSourceRef != nil:
		return "a local volume starts empty, so it can't have a dataSource"
	case spec.Selector != nil:
		return "a claim with a selector needs a PersistentVolume that exists already"
	case claim.Annotations[selectedNode] == "":
		return "its StorageClass needs volumeBindingMode: WaitForFirstConsumer, which chooses the node"
	case node == nil:
		return "its node has left the cluster; delete the claim and its pod, and they start on another"
	}
	return ""
}

func (p Provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim, node *corev1.Node) error {
	if why := refusal(claim, node); why != "" {
		return errors.Join(errors.New(why), p.Client.Warn(ctx, "PersistentVolumeClaim", claim, "ProvisioningFailed", why))
	}
	classes, err := p.Client.StorageClasses(ctx)
	if err != nil {
		return err
	}
	className := cmp.Or(claim.Annotations[corev1.BetaStorageClassAnnotation], *cmp.Or(claim.Spec.StorageClassName, new("")))
	i := slices.IndexFunc(classes, func(c kube.StorageClass) bool { return c.Name == className })
	if i < 0 {
		return fmt.Errorf("there is no StorageClass %q", className)
	}
	folder, err := p.FolderOn(ctx, node.Name)
	if err == nil {
		_, err = p.Client.Volumes().Create(ctx, volumeFor(claim, classes[i], node, folder), metav1.CreateOptions{})
	}
	return err
}

// volumeFor grants any access mode, because every pod of the claim follows the volume to its node.
func volumeFor(
	claim *corev1.PersistentVolumeClaim, class kube.StorageClass, node *corev1.Node, folder string,
) *corev1.PersistentVolume {
	name := volumeNameFor(claim)
	host := corev1.NodeSelectorRequirement{
		Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn,
		Values: []string{cmp.Or(node.Labels[corev1.LabelHostname], node.Name)},
	}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Finalizers: []string{finalizer},
			Annotations: map[string]string{provisionedBy: ProvisionerName, onNode: node.Name},
		},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:    corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes: claim.Spec.AccessModes, StorageClassName: class.Name, MountOptions: class.MountOptions,
			PersistentVolumeReclaimPolicy: class.ReclaimPolicy,
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				Local: &corev1.LocalVolumeSource{Path: path.Join(folder, name)},
			},
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{host}}},
			}},
		},
	}
}

// grow raises the volume's capacity, which its node then enforces, and tells the claim.
func (p Provisioner) grow(ctx context.Context, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) error {
	size := *volume.Spec.Capacity.Storage()
	if asked := *claim.Spec.Resources.Requests.Storage(); asked.Cmp(size) > 0 {
		grown := volume.DeepCopy()
		grown.Spec.Capacity, size = storageOf(asked), asked
		if _, err := kube.Change(ctx, p.Client.Volumes(), volume, grown); err != nil {
			return err
		}
	}
	if claim.Status.Capacity.Storage().Cmp(size) >= 0 {
		return nil
	}
	told := claim.DeepCopy()
	told.Status.Capacity = storageOf(size)
	_, err := kube.Change(ctx, p.Client.Claims(claim.Namespace), claim, told, "status")
	return err
}

func storageOf(size resource.Quantity) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: size}
}

// syncVolume brings a volume's object up to date with what its node has done. node is nil if there is no such Node.
func (p Provisioner) syncVolume(ctx context.Context, volume *corev1.PersistentVolume, node *corev1.Node) error {
	report, next := reportOf(node), volume.DeepCopy()
	deleted := IsDue(volume) && slices.Contains(report.Deleted, volume.Name)
	if deleted && volume.DeletionTimestamp == nil {
		options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(volume.UID))}
		return p.Client.Volumes().Delete(ctx, volume.Name, options)
	}
	// A volume that is still bound keeps the finalizer, because its data is due once its claim has gone.
	nothingToDelete := volume.Status.Phase != corev1.VolumeBound && !IsDue(volume)
	if volume.DeletionTimestamp != nil && (deleted || nothingToDelete || node == nil) {
		next.Finalizers = slices.DeleteFunc(next.Finalizers, func(name string) bool { return name == finalizer })
	}
	if slices.Contains(report.Created, volume.Name) {
		next.Annotations[created] = "true"
	}
	if len(next.Finalizers) == len(volume.Finalizers) && len(next.Annotations) == len(volume.Annotations) {
		return nil
	}
	_, err := kube.Change(ctx, p.Client.Volumes(), volume, next)
	return err
}
