package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
)

func TestCreateOSUpgradeSelectsTheNodeAskedFor(t *testing.T) {
	var all, one v1alpha1.OSUpgrade
	require.NoError(t, yaml.UnmarshalStrict([]byte(ctl(t, "create", "osupgrade").stdout), &all))
	assert.Equal(t, "stable", all.Spec.Desired())
	assert.Empty(t, all.Spec.NodeSelector.MatchLabels)

	// YAML would take this name for a number.
	require.NoError(t, yaml.UnmarshalStrict([]byte(ctl(t, "create", "osupgrade", "--node", "007").stdout), &one))
	assert.Equal(t, map[string]string{"kubernetes.io/hostname": "007"}, one.Spec.NodeSelector.MatchLabels)
}

func TestCreateOSUpgradeRefusesWhatIsNoNodeName(t *testing.T) {
	// An unset shell variable must not select every node.
	for _, name := range []string{"", "Gateway", "a\nb"} {
		assert.Equal(t, 2, ctl(t, "create", "osupgrade", "--node", name).code, name)
	}
}
