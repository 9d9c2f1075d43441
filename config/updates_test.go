package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
)

const catalogLine = "MKS_CATALOG_URL=https://updates.example.com/catalog.yaml\n"

func TestUpdatesBecomeAnUpgradeThatFollows(t *testing.T) {
	c := load(t, envFile(catalogLine+`MKS_WINDOW="Sat, Sun 22:00-04:00 Europe/Berlin"`))
	spec := UpgradeOf(c.Spec.Updates)
	assert.Equal(t, "stable", spec.DesiredVersion)
	assert.Equal(t, time.Hour, spec.Follow.Duration)
	assert.Equal(t, &v1alpha1.Window{Days: []string{"Sat", "Sun"}, Start: "22:00", End: "04:00",
		TimeZone: "Europe/Berlin"},
		spec.Window)
}

func TestMistakesInUpdatesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"MKS_CHANNEL=beta": "does nothing without spec.updates.catalogURL",
		"MKS_CATALOG_URL=https://shop:planted@example.com": "use catalogLogin",
		"MKS_CATALOG_URL=example.com/catalog.yaml":         "is not an http:// or https:// URL",
		catalogLine + "MKS_CHANNEL=v1.36.3":                "is not a channel's name",
		catalogLine + "MKS_FOLLOW=1d":                      "write one like 30m or 6h",
		catalogLine + "MKS_HEALTH_TIMEOUT=1m":              "is not a duration from 3m0s",
		catalogLine + "MKS_WINDOW=2:00-4:00":               `"2:00-4:00" doesn't fit`,
		catalogLine + "MKS_WINDOW=Saturday":                `"Saturday" doesn't fit`,
	} {
		_, err := Load(envFile(text))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "planted")
	}
}
