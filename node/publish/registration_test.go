//go:build linux

package publish

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/upgrade/turn"
)

func TestARestoredNodeKeepsItsCordonAndWhoOwnsEachTaint(t *testing.T) {
	taint := func(key string) corev1.Taint { return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule} }
	old := new(corev1.Node)
	old.Labels = map[string]string{"site": "north", "node-role.kubernetes.io/gateway": ""}
	old.Annotations = map[string]string{v1alpha1.AnnotationTaints: "config:NoSchedule"}
	old.Spec.Unschedulable = true
	old.Spec.Taints = []corev1.Taint{taint("config"), taint("by-hand"), taint(corev1.TaintNodeUnschedulable)}

	node := copyOf(old)
	assert.True(t, node.Spec.Unschedulable)
	assert.Equal(t, old.Spec.Taints[:2], node.Spec.Taints)
	assert.Equal(t, old.ObjectMeta, node.ObjectMeta)

	limitToKubelet(node)
	assert.Equal(t, []corev1.Taint{taint("by-hand"), taint(v1alpha1.TaintBootstrap)}, node.Spec.Taints)
	assert.Equal(t, map[string]string{"site": "north"}, node.Labels)
	assert.Empty(t, node.Annotations)

	old.Annotations[string(turn.Marked)] = "{}"
	assert.False(t, copyOf(old).Spec.Unschedulable)
}
