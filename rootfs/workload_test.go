package rootfs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/workload"
	"monok8s.io/monok8s/rootfs/internal/oci"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

func TestManifestsLandInTheSlotAsPlainText(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "app.yaml.txt"), nil, 0o644))
	_, err := readWorkload(t.Context(), workload.Source{Path: dir}, nil, "arm64")
	assert.ErrorContains(t, err, "has no objects")

	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}}"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "app.yaml"), []byte("\ufeff"+secret+"\r\n"), 0o644))
	own, err := readWorkload(t.Context(), workload.Source{Path: dir}, nil, "arm64")
	require.NoError(t, err)
	slot := tree.Tree{}
	require.NoError(t, own.addTo(slot, oci.NewLayout("arm64")))
	assert.Equal(t, []string{paths.SlotManifests + "/app.yaml"}, slot.Glob(paths.SlotManifests+"/*"))
	assert.Equal(t, tree.Node{Mode: 0o600, Data: []byte(secret + "\n")}, slot[paths.SlotManifests+"/app.yaml"])
}
