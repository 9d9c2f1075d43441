package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestAPolicysRefusalReplacesNothing(t *testing.T) {
	err := apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "key",
		field.ErrorList{field.Forbidden(field.NewPath("type"), "immutable")})
	assert.True(t, refusesAField(err))
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Message: "denied by a policy"}}
	assert.False(t, refusesAField(err))
	assert.False(t, refusesAField(nil))
}

func TestASecretThatOthersWroteToIsNotReplaced(t *testing.T) {
	live := &metav1.ObjectMeta{
		Annotations:   map[string]string{createdAnnotation: "true"},
		ManagedFields: []metav1.ManagedFieldsEntry{{Manager: fieldManager}},
	}
	assert.True(t, mayReplace("Secret", live))
	live.ManagedFields = append(live.ManagedFields, metav1.ManagedFieldsEntry{Manager: "kubectl"})
	assert.False(t, mayReplace("Secret", live))
	assert.True(t, mayReplace("Job.batch", live))
}
