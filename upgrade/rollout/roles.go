package rollout

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
)

const (
	rolePrefix  = "node-role.kubernetes.io/"
	labelMaster = rolePrefix + "master"
)

// label sets a Node's role labels from its mirror. It changes nothing if the node has no mirror.
func (c *controller) label(ctx context.Context, name string) error {
	object, hasNode := kube.Lookup[*corev1.Node](c.nodes, "", name)
	mirror, hasMirror := kube.Lookup[*v1alpha1.MonoKSConfig](c.mirrors, c.namespace, name)
	if !hasNode || !hasMirror {
		return nil
	}
	return c.client.PatchNode(ctx, name, rolePatch(object.ObjectMeta, mirror.Spec.NodeLabels))
}

// rolePatch sets the wanted role labels, and removes those that it set before and that are no longer wanted. It
// doesn't touch labels that others have set.
func rolePatch(object metav1.ObjectMeta, wanted map[string]string) kube.MetadataPatch {
	patch := kube.MetadataPatch{
		ResourceVersion: object.ResourceVersion, Labels: map[string]*string{}, Annotations: map[string]*string{},
	}
	record := object.Annotations[v1alpha1.AnnotationRoleLabels]
	before := strings.Split(record, ",")
	var ours []string
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		value := wanted[key]
		if !grantable(key) || len(validation.IsValidLabelValue(value)) > 0 {
			continue
		}
		if old, ok := object.Labels[key]; !ok || old != value {
			patch.Labels[key] = &value
		}
		if patch.Labels[key] != nil || slices.Contains(before, key) {
			ours = append(ours, key)
		}
	}
	// A node can edit its own annotations, so the recorded keys are checked too.
	for _, key := range before {
		if _, ok := object.Labels[key]; ok && grantable(key) && !slices.Contains(ours, key) {
			patch.Labels[key] = nil
		}
	}
	switch after := strings.Join(ours, ","); after {
	case record:
	case "":
		patch.Annotations[v1alpha1.AnnotationRoleLabels] = nil
	default:
		patch.Annotations[v1alpha1.AnnotationRoleLabels] = &after
	}
	return patch
}

// grantable reports whether a label is a role that a node may ask for.
func grantable(key string) bool {
	return strings.HasPrefix(key, rolePrefix) && key != kube.LabelControlPlane && key != labelMaster &&
		len(validation.IsQualifiedName(key)) == 0
}
