package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

// Kubernetes removes this taint shortly after the uncordon, and the next turn can start in between.
func TestANodeThatWasJustUncordonedTakesTheNextDrainsPods(t *testing.T) {
	n := &node{Node: &corev1.Node{}}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	n.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
	assert.True(t, n.takesPods())

	n.Spec.Unschedulable = true
	assert.False(t, n.takesPods())
}
