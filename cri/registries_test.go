package cri

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestShortNamesAreOfTheDefaultRegistry(t *testing.T) {
	data, err := crioRegistries(t.TempDir(), nil, nil)
	require.NoError(t, err)
	var conf map[string][]string
	require.NoError(t, toml.Unmarshal(data, &conf))
	search := conf["unqualified-search-registries"]
	require.Len(t, search, 1, "CRI-O refuses a short name that two registries might have")
	registry, err := name.NewRegistry(search[0])
	require.NoError(t, err)
	assert.Equal(t, name.DefaultRegistry, registry.Name())
	assert.NotEqual(t, name.DefaultRegistry, search[0], "CRI-O adds library/ only under the shorter spelling")
}

func TestTheSeedGoesBeforeTheUsersMirrors(t *testing.T) {
	root := t.TempDir()
	write(t, root, map[string]string{
		"/etc/containers/registries.conf": `
			unqualified-search-registries = ["example.test"]
			aliases.web = "example.test/web"
			[[registry]]
			location = "example.test:5000"
			blocked = true
			[[registry]]
			prefix = "*.example.com"
			mirror = [{location = "cache.example.test/any"}]`,
		"/etc/containers/registries.conf.d/10-site.conf": `
			aliases.db = "example.test/db"
			[[registry]]
			location = "example.test:5000"
			insecure = true
			[[registry]]
			prefix = "example.com/shop"
			location = "example.test/moved"
			mirror-by-digest-only = true
			mirror = [{location = "cache.example.test/shop"}]`,
		"/etc/containers/registries.conf.d/notes.txt": "not TOML",
	})
	data, err := crioRegistries(root, []string{"example.com", "example.test:5000", "images.example.com"}, nil)
	require.NoError(t, err)
	path := filepath.Join(root, "merged")
	require.NoError(t, os.WriteFile(path, data, 0o644))
	assert.Equal(t, parse(t, "testdata/registries.toml"), parse(t, path))
}

func TestABadRegistriesFileIsNamed(t *testing.T) {
	for content, want := range map[string]string{
		"[[registry]\n":                        "registries.conf: toml: line",
		"[registries.search]\nregistries = []": "registries.conf is in the old format",
	} {
		_, err := onMachine(t, crio, map[string]string{"/etc/containers/registries.conf": content}).Configure(Settings{})
		assert.ErrorContains(t, err, want)
	}
}
