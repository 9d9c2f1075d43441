package oci

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// Whatever a release's index and image manifest say, only the slot's blobs are taken from it.
func FuzzControlPlaneLayout(f *testing.F) {
	whole := must(slotOf())
	manifestPath := blobPath(must(slotEntries(whole))[0])
	f.Add(whole[indexPath].Data, whole[manifestPath].Data)
	f.Fuzz(func(t *testing.T, index, manifest []byte) {
		slot := maps.Clone(whole)
		slot[indexPath], slot[manifestPath] = tree.File(index), tree.File(manifest)
		layout, _, err := ControlPlaneLayout(slot, "arm64")
		if err != nil {
			return
		}
		for name, node := range layout.files {
			require.True(t, strings.HasPrefix(name, paths.SlotImages+"/blobs"), name)
			require.Equal(t, slot[name], node)
		}
	})
}
