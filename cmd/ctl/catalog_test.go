package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/catalog"
)

func TestCatalogAddPublishesARelease(t *testing.T) {
	dir := t.TempDir()
	raw, release, list := filepath.Join(dir, "raw"), filepath.Join(dir, "r1.img.zst"), filepath.Join(dir, "catalog.yaml")
	require.NoError(t, os.WriteFile(raw, make([]byte, 64<<10), 0o644))
	require.NoError(t, image.Pack(t.Context(), raw, release,
		manifest.Manifest{Version: version.MustParse("v1.36.3-r1"), Board: "qemu-aarch64"}, image.PackOptions{}))

	assert.Equal(t, 2, ctl(t, "catalog", "add", list, release).code)
	assert.Equal(t, 1, ctl(t, "catalog", "add", list, raw, "--url", "raw").code)
	assert.NoFileExists(t, list)

	got := ctl(t, "catalog", "add", list, release, "--url", "r1.img.zst", "--stable")
	require.Equal(t, 0, got.code, got.stderr)
	written, err := catalog.ReadFile(list)
	require.NoError(t, err)
	data, err := os.ReadFile(release)
	require.NoError(t, err)
	require.Len(t, written.Images, 1)
	assert.Equal(t, "v1.36.3-r1", written.Stable)
	assert.Equal(t, fmt.Sprintf("sha256:%x", sha256.Sum256(data)), written.Images[0].Checksum)
	assert.NotEmpty(t, written.Images[0].IndexChecksum)
	assert.Equal(t, "qemu-aarch64", written.Images[0].Board)
}
