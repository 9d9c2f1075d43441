package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
)

func TestOnlyOrdinaryRolesAreSet(t *testing.T) {
	patch := rolePatch(metav1.ObjectMeta{}, map[string]string{
		rolePrefix + "gateway": "", kube.LabelControlPlane: "", labelMaster: "", "zone": "a",
		rolePrefix + "a,b": "", rolePrefix + "c": "two words",
	})
	assert.Equal(t, map[string]*string{rolePrefix + "gateway": new("")}, patch.Labels)
	assert.Equal(t, map[string]*string{v1alpha1.AnnotationRoleLabels: new(rolePrefix + "gateway")}, patch.Annotations)
}

func TestOnlyRolesThatWeSetAreRemoved(t *testing.T) {
	patch := rolePatch(metav1.ObjectMeta{
		Labels: map[string]string{
			rolePrefix + "ours": "", rolePrefix + "theirs": "", kube.LabelControlPlane: "", "zone": "a",
		},
		Annotations: map[string]string{v1alpha1.AnnotationRoleLabels: rolePrefix + "ours,zone," + kube.LabelControlPlane},
	}, nil)
	assert.Equal(t, map[string]*string{rolePrefix + "ours": nil}, patch.Labels)
	assert.Equal(t, map[string]*string{v1alpha1.AnnotationRoleLabels: nil}, patch.Annotations)
}
