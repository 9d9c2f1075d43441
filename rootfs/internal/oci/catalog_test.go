package oci

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/rootfs/internal/tree"
)

func TestCatalogFindsImagesAsARuntimeNamesThem(t *testing.T) {
	files := layoutFiles{}
	manifest := files.image("arm64", "layer")
	index := files.index(manifest)
	files.listing(named(index, app), named(manifest, "library/web:latest"), named(manifest, "localhost/own:1"))
	images, err := imageArchive{tree.Tree(files), "arm64"}.ociImages()
	require.NoError(t, err)
	user, layout, slot := UserImages{images}, NewLayout("arm64"), tree.Tree{}
	require.NoError(t, layout.AddUserImages(user))
	require.NoError(t, layout.AddTo(slot))
	web := must(normalise("web"))

	for name, want := range map[string]bool{
		app: true, "example.com/app": false, "example.com/app:2": false, "app:1": false,
		"web": true, "web:latest": true, "library/web": true, web: true, "index." + web: true, "web:1": false,
		"localhost/own:1": true, "own:1": false,
		"example.com/app@" + index.Digest.String():      true,
		"example.com/app:2@" + manifest.Digest.String(): true,
		app + "@sha256:" + strings.Repeat("0", 64):      false,
		"Not valid": false,
	} {
		for _, catalog := range []Catalog{user.Catalog(), must(SlotCatalog(slot))} {
			_, found := catalog.Find(name)
			assert.Equal(t, want, found, name)
		}
	}
}
