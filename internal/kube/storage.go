package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/gentype"
)

// Volumes returns the client for PersistentVolumes.
func (c *Client) Volumes() *gentype.ClientWithList[*corev1.PersistentVolume, *corev1.PersistentVolumeList] {
	return gentype.NewClientWithList("persistentvolumes", c.core, c.parameters, "",
		empty[corev1.PersistentVolume], empty[corev1.PersistentVolumeList])
}

// Claims returns the client for a namespace's PersistentVolumeClaims.
func (c *Client) Claims(
	namespace string,
) *gentype.ClientWithList[*corev1.PersistentVolumeClaim, *corev1.PersistentVolumeClaimList] {
	return gentype.NewClientWithList("persistentvolumeclaims", c.core, c.parameters, namespace,
		empty[corev1.PersistentVolumeClaim], empty[corev1.PersistentVolumeClaimList])
}

// StorageClass has the fields of that kind that monok8s reads. Its own type would link the whole API group.
type StorageClass struct {
	metav1.ObjectMeta `json:"metadata"`
	Provisioner       string                               `json:"provisioner"`
	ReclaimPolicy     corev1.PersistentVolumeReclaimPolicy `json:"reclaimPolicy"`
	MountOptions      []string                             `json:"mountOptions"`
}

// StorageClasses lists them all.
func (c *Client) StorageClasses(ctx context.Context) ([]StorageClass, error) {
	var list struct{ Items []StorageClass }
	err := c.getJSON(ctx, "/apis/storage.k8s.io/v1/storageclasses", &list)
	return list.Items, err
}

// OnlyNodeOf returns the one node that can use a volume, or "" if several can.
func OnlyNodeOf(volume *corev1.PersistentVolume) string {
	affinity := volume.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil || len(affinity.Required.NodeSelectorTerms) != 1 {
		return ""
	}
	term := affinity.Required.NodeSelectorTerms[0]
	for _, rule := range slices.Concat(term.MatchExpressions, term.MatchFields) {
		namesNode := rule.Key == corev1.LabelHostname || rule.Key == metav1.ObjectNameField
		if namesNode && rule.Operator == corev1.NodeSelectorOpIn && len(rule.Values) == 1 {
			return rule.Values[0]
		}
	}
	return ""
}
