package catalog

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/version"
)

func fileHolding(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "catalog.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func release(v, url string) Image {
	return Image{Version: version.MustParse(v), URL: url, Checksum: sum}
}

func TestAddKeepsCommentsAndBlocks(t *testing.T) {
	path := fileHolding(t, "# Releases for the shop.\nimages:\n  - version: v1.36.1 # Loses its network.\n    url: old.img.zst\n"+
		"    checksum: "+sum+"\n    indexChecksum: "+sum+"\n    blocked: true\n")
	next := release("v1.36.3", "new.img.zst")
	next.IndexChecksum, next.Board = sum, "qemu-aarch64"
	require.NoError(t, File{Path: path}.Add(next, true))
	require.NoError(t, File{Path: path}.Add(release("v1.36.1", "again.img.zst"), false))
	assert.Equal(t, contentOf(t, "testdata/added.yaml"), contentOf(t, path))
}

func TestAddingARevisionDoesNotMoveStable(t *testing.T) {
	for _, start := range []string{"", "images:\n", "images: []\n"} {
		path := fileHolding(t, start)
		require.NoError(t, File{Path: path}.Add(release("v1.36.3", "a"), true))
		require.NoError(t, File{Path: path}.Add(release("v1.36.3-r1", "b"), false))
		stable, err := parsed(t, contentOf(t, path)).Resolve("stable", "")
		require.NoError(t, err)
		assert.Equal(t, "v1.36.3", stable.String())
	}
}

func TestRefusedAddLeavesTheFileAlone(t *testing.T) {
	for _, c := range []struct {
		text  string
		image Image
		want  string
	}{
		{"kind: Pod\n", release("v1.36.3", "a"), `unknown field "kind"`},
		{sample(t), release("v1.36.4", "a"), "is blocked"},
		{sample(t), release("v1.38.0", "ftp://example.com/a"), "must start with http"},
	} {
		path := fileHolding(t, c.text)
		assert.ErrorContains(t, File{Path: path}.Add(c.image, true), c.want)
		assert.Equal(t, c.text, contentOf(t, path))
	}
}
