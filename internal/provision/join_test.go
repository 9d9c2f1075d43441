package provision

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/api/v1alpha1"
)

func TestAnInvitedControlPlaneHasTheClustersKubeProxySettings(t *testing.T) {
	model := &v1alpha1.MonoKSConfig{Spec: v1alpha1.MonoKSConfigSpec{
		NodeName: "first", DisableKubeProxy: true, KubeProxyNodePortAddresses: []string{"primary"},
	}}
	spec := configLike(model, v1alpha1.RoleControlPlane).Spec
	assert.True(t, spec.DisableKubeProxy)
	assert.Equal(t, []string{"primary"}, spec.KubeProxyNodePortAddresses)
	assert.Empty(t, spec.NodeName)
}
