// Package storage provides volumes that are folders on a node. A control plane makes a local PersistentVolume for each
// claim, and the volume's node makes the folder, limits its size and deletes it.
//
// local-path-provisioner would start a pod for each of those steps, and enforces no size.
package storage

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

const (
	// ClassName is the name of the built-in StorageClass.
	ClassName = "local"
	// ProvisionerName is in that class, and in any other whose volumes this package makes.
	ProvisionerName = "monok8s.io/local"

	// NodeAnnotation has a node's Report.
	NodeAnnotation = "monok8s.io/volumes"

	// onNode names a volume's node. A volume has created once its folder has been made, and from then on a missing
	// folder means lost data.
	onNode, created = "monok8s.io/node", "monok8s.io/created"
	// finalizer keeps a volume until its node has deleted the folder.
	finalizer = "monok8s.io/local-volume"

	provisionedBy = "pv.kubernetes.io/provisioned-by"
)

// Report is what a node has done to its volumes that their objects don't show yet. A node may not write those.
type Report struct {
	Created []string `json:"created,omitempty"`
	Deleted []string `json:"deleted,omitempty"`
}

// Text returns the value of NodeAnnotation, which is empty if there is nothing to report.
func (r Report) Text() string {
	if len(r.Created)+len(r.Deleted) == 0 {
		return ""
	}
	text, _ := json.Marshal(r) // Text always encodes.
	return string(text)
}

func reportOf(node *corev1.Node) (r Report) {
	if node != nil {
		_ = json.Unmarshal([]byte(node.Annotations[NodeAnnotation]), &r) // Without one, the node has done nothing.
	}
	return r
}

// NodeOf returns the name of a volume's node, or "" if the volume is not one of this package's.
func NodeOf(volume *corev1.PersistentVolume) string {
	if volume.Annotations[provisionedBy] != ProvisionerName || volume.Spec.Local == nil {
		return ""
	}
	return volume.Annotations[onNode]
}

// HasHadFolder reports whether a volume's node has ever made its folder.
func HasHadFolder(volume *corev1.PersistentVolume) bool { return volume.Annotations[created] != "" }

// IsDue reports whether a volume's data is to be deleted now.
func IsDue(volume *corev1.PersistentVolume) bool {
	return volume.Status.Phase == corev1.VolumeReleased &&
		volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

// Describe names a volume with its claim.
func Describe(volume *corev1.PersistentVolume) string {
	if claim := volume.Spec.ClaimRef; claim != nil {
		return fmt.Sprintf("the volume %s of the claim %s/%s", volume.Name, claim.Namespace, claim.Name)
	}
	return "the volume " + volume.Name
}
