//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
)

// site is the program in testdata/site, built for the node.
type site struct {
	arch    string
	program []byte
}

func buildSite(t *testing.T, arch string) site {
	t.Helper()
	path := filepath.Join(t.TempDir(), "site")
	_, err := command.Command{
		Name: "go", Args: []string{"build", "-trimpath", "-ldflags=-s -w", "-o", path, "./testdata/site"},
		Env: []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + arch},
	}.Run(t.Context())
	require.NoError(t, err)
	program, err := os.ReadFile(path)
	require.NoError(t, err)
	return site{arch, program}
}

// flags build one edition of the site into a release: "first" or "next".
func (s site) flags(t *testing.T, edition string) []string {
	t.Helper()
	images, manifests := filepath.Join(t.TempDir(), "site.tar"), t.TempDir()
	require.NoError(t, durable.WriteFile(images, s.image(t, edition), 0o644))
	for _, name := range []string{"pods.yaml", edition + ".yaml"} {
		objects, err := os.ReadFile(filepath.Join("testdata/site", name))
		require.NoError(t, err)
		require.NoError(t, durable.WriteFile(filepath.Join(manifests, name), objects, 0o644))
	}
	return []string{"--images", images, "--manifests", manifests}
}

// image returns an archive of it. Each edition has the same tag.
func (s site) image(t *testing.T, edition string) []byte {
	t.Helper()
	layer := tarOfFiles(t,
		fstest.MapFS{"site": {Data: s.program, Mode: 0o755}, "edition": {Data: []byte(edition), Mode: 0o644}})
	return saveImage(t, s.arch, `{"Entrypoint": ["/site"]}`, []string{"registry.example.test/shop/site:1"}, layer)
}

// saveImage returns what `docker save` would. settings is the JSON of how the image is run.
func saveImage(t *testing.T, arch, settings string, names []string, layers ...[]byte) []byte {
	t.Helper()
	files := fstest.MapFS{}
	var digests, paths []string
	for _, layer := range layers {
		sum := fmt.Sprintf("%x", sha256.Sum256(layer))
		digests, paths = append(digests, "sha256:"+sum), append(paths, sum+"/layer.tar")
		files[sum+"/layer.tar"] = &fstest.MapFile{Data: layer}
	}
	list := func(items []string) string { return `["` + strings.Join(items, `", "`) + `"]` }
	config := fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "config": %s,
		"rootfs": {"type": "layers", "diff_ids": %s}}`, arch, settings, list(digests))
	configName := fmt.Sprintf("%x.json", sha256.Sum256(config))
	files[configName] = &fstest.MapFile{Data: config}
	files["manifest.json"] = &fstest.MapFile{
		Data: fmt.Appendf(nil, `[{"Config": %q, "RepoTags": %s, "Layers": %s}]`, configName, list(names), list(paths)),
	}
	return tarOfFiles(t, files)
}

func tarOfFiles(t *testing.T, files fstest.MapFS) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	require.NoError(t, w.AddFS(files))
	require.NoError(t, w.Close())
	return archive.Bytes()
}
