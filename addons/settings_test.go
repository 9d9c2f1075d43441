//go:build linux

package addons

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/api/v1alpha1"
)

func TestFormat1OfTheSettingsStaysAsItIs(t *testing.T) {
	golden, err := os.ReadFile("testdata/settings-1.json")
	require.NoError(t, err)
	r, err := parseRecord(&corev1.ConfigMap{Data: map[string]string{configMapKey: string(golden)}})
	require.NoError(t, err)
	assert.Equal(t, Settings{true, true, true, false, []string{"192.0.2.50-192.0.2.59"}}, r.settings())
	assert.Equal(t, string(golden), r.text())

	for good, bad := range map[string]string{`"format": 1`: `"format": 2`, "2.59": "2.590", "}": ""} {
		_, err := parseRecord(&corev1.ConfigMap{Data: map[string]string{configMapKey: strings.Replace(string(golden), good, bad, 1)}})
		assert.ErrorContains(t, err, "can't be read", bad)
	}
}

func TestTheLatestChangeOnAnyControlPlaneWins(t *testing.T) {
	silent, on, off := v1alpha1.AddonsSpec{}, v1alpha1.AddonsSpec{Metrics: new(true)}, v1alpha1.AddonsSpec{Metrics: new(false)}
	r := record{}.with("a", silent, false)
	assert.Zero(t, r.settings(), "an upgraded cluster")
	r = r.with("a", on, false).with("b", silent, false)
	assert.Equal(t, Settings{Metrics: true}, r.settings())

	r = r.with("b", off, false).with("a", on, false)
	assert.False(t, r.settings().Metrics, "the config of a has not changed")
	assert.Equal(t, []string{"spec.addons.metrics"}, r.overruled(on))

	r = r.with("b", silent, true)
	assert.Equal(t, Settings{true, true, true, true, nil}, r.settings(), "a new cluster's default")
}
