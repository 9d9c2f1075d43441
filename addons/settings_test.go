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

func parseText(text string) (record, error) {
	return parseRecord(&corev1.ConfigMap{Data: map[string]string{configMapKey: text}})
}

func TestFormat1OfTheSettingsStaysAsItIs(t *testing.T) {
	golden, err := os.ReadFile("testdata/settings-1.json")
	require.NoError(t, err)
	r, err := parseText(string(golden))
	require.NoError(t, err)
	assert.Equal(t, Settings{true, true, true, false, []string{"192.0.2.50-192.0.2.59"}}, r.settings())
	assert.Equal(t, string(golden), r.text())

	for good, bad := range map[string]string{`"format": 1`: `"format": 2`, "2.59": "2.590", "}": ""} {
		_, err := parseText(strings.Replace(string(golden), good, bad, 1))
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

func FuzzRecord(f *testing.F) {
	golden, err := os.ReadFile("testdata/settings-1.json")
	require.NoError(f, err)
	f.Add(string(golden))
	f.Add(`{"format": 1, "chosen": null, "configs": {"edge-1": null}}`)
	f.Fuzz(func(t *testing.T, text string) {
		r, err := parseText(text)
		if err != nil {
			return
		}
		config := v1alpha1.AddonsSpec{Metrics: new(true)}
		r = r.with("edge-1", config, false)
		again, err := parseText(r.text())
		require.NoError(t, err)
		require.Equal(t, r.text(), again.with("edge-1", config, false).text(), "a control plane would write it for ever")
	})
}
