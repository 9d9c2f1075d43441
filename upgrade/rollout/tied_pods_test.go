package rollout

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/testkit/fakeapi"
	"monok8s.io/monok8s/upgrade/turn"
)

func TestADrainLeavesAPodThatIsTiedToItsNode(t *testing.T) {
	api := fakeapi.New()
	c := &controller{client: api.Client(), nodes: api.Client().NewNodeInformer()}
	replica := func(name, node string, ready corev1.ConditionStatus) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: map[string]string{"app": "db"}}}
		pod.Spec.NodeName, pod.Status.Conditions = node, []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
		pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
		}}}
		api.Put(pod)
		return pod
	}
	pod, volume := replica("db-0", "a", corev1.ConditionTrue), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pv"},
	}
	api.Put(&corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data"},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "pv"},
	})
	api.Put(volume)
	verdict := func() string { return fmt.Sprint(c.mustStay(t.Context(), pod)) }
	assert.Equal(t, "false <nil>", verdict(), "any node can use the volume")

	onlyA := []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: "In", Values: []string{"a"}}},
	}}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: onlyA}}
	api.Put(volume)
	assert.Equal(t, "true <nil>", verdict())

	allow := func(count int) {
		require.NoError(t, api.Client().Apply(t.Context(), fmt.Appendf(nil, `{
			"apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
			"metadata": {"namespace": "shop", "name": "db"}, "spec": {"selector": {"matchLabels": {"app": "db"}}},
			"status": {"disruptionsAllowed": %d}}`, count)))
	}
	const waits = "true the disruption budget db waits for its pods on other nodes"
	allow(0)
	replica("db-1", "b", corev1.ConditionTrue)
	assert.Equal(t, "true <nil>", verdict(), "no wait would satisfy the budget")
	replica("db-1", "b", corev1.ConditionFalse)
	assert.Equal(t, waits, verdict())

	allow(1)
	other := replica("db-1", "b", corev1.ConditionTrue)
	for _, name := range []string{"a", "b"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		turn.Marked.Set(node, turn.Mark{})
		require.NoError(t, c.nodes.GetStore().Add(node))
	}
	assert.Equal(t, "true <nil>", verdict(), "of two nodes that have their turns at once, one goes first")
	pod = other
	assert.Equal(t, waits, verdict())
}
