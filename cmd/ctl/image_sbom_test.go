package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/image/sbom"
)

func TestInspectPrintsTheSBOMOfAVerifiedRelease(t *testing.T) {
	m, in := disktest.Manifest("v1.36.3"), sbom.Inventory{Unlisted: []string{"--tools"}}
	for i := range 3000 { // Enough for more than one chunk.
		p := sbom.Package{Type: "deb", Distribution: "debian", Name: fmt.Sprint(i)}
		in.Packages = append(in.Packages, p.Component())
	}
	document, err := in.Document(m, nil).Encode()
	require.NoError(t, err)
	const offset = 4096
	releaseWith := func(at *manifest.Span) string {
		raw := filepath.Join(t.TempDir(), "raw")
		require.NoError(t, os.WriteFile(raw, slices.Concat(make([]byte, offset), document, make([]byte, 1<<20)), 0o644))
		m.SBOM = at
		require.NoError(t, image.Pack(t.Context(), raw, raw+".img.zst", m, image.PackOptions{Quick: true}))
		return raw + ".img.zst"
	}
	release := releaseWith(&manifest.Span{Offset: offset, Size: int64(len(document))})
	assert.True(t, string(document) == ctl(t, "image", "inspect", release, "--sbom").stdout, "the documents differ")
	assert.Contains(t, ctl(t, "image", "inspect", release).stdout,
		"SBOM:           3000 packages, 0 Go modules, 3000 with no known licence; incomplete for --tools\n")

	refused := func(cause string, args ...string) {
		t.Helper()
		got := ctl(t, append([]string{"image", "inspect", "--sbom"}, args...)...)
		assert.Equal(t, 1, got.code)
		assert.Empty(t, got.stdout)
		assert.Contains(t, got.stderr, cause)
	}
	key, err := image.GenerateKey()
	require.NoError(t, err)
	require.NoError(t, key.Save(release))
	refused("signed", release, "--pubkey", release+".pub")

	data, err := os.ReadFile(release)
	require.NoError(t, err)
	data[len(data)-1] ^= 1
	require.NoError(t, os.WriteFile(release, data, 0o644))
	refused("damaged", release)

	without := releaseWith(nil)
	assert.Contains(t, ctl(t, "image", "inspect", without).stdout, "SBOM:           none\n")
	refused("has no SBOM", without)

	refused("must be inside the image", releaseWith(&manifest.Span{Offset: 1 << 30, Size: 1}))
	refused("the SBOM can't be read", releaseWith(&manifest.Span{Size: offset}))
}
