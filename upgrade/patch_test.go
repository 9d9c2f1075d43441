package upgrade_test

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/upgrade/upgradetest"
)

func TestNodeFindsThePatchBesideARelease(t *testing.T) {
	program := make([]byte, 600<<10)
	_, _ = rand.Read(program)
	release := func(version string, content []byte) string {
		return disktest.Release(t, upgradetest.Manifest(version), disk.File{Name: "/program", Data: content})
	}
	running, next := release("v1.36.3-r1", program), release("v1.36.3-r2", slices.Concat([]byte("new"), program))
	info, err := image.Inspect(t.Context(), next, nil)
	require.NoError(t, err)
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(next))))
	defer server.Close()

	// stage returns what a node fetches for the next release.
	stage := func() int64 {
		m, order := upgradetest.Install(t, "v1.36.3"), upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r1"))
		order.Source = running
		require.NoError(t, m.Stage(t.Context(), order, nil))
		require.NoError(t, m.BeginTrial(t.Context(), order, true))
		m.Reboot()
		require.NoError(t, m.Verify(t.Context(), upgradetest.Healthy()))

		order = upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r2"))
		order.Source, order.IndexChecksum = server.URL+"/"+filepath.Base(next)+"?token=1", info.IndexChecksum
		require.NoError(t, m.Stage(t.Context(), order, nil))
		return m.LastAttempt().Fetched
	}
	base, err := image.Peek(t.Context(), running)
	require.NoError(t, err)
	patch, err := image.Diff(t.Context(), running, next, next+image.PatchSuffix(*base))
	require.NoError(t, err)
	assert.Less(t, stage(), int64(20<<10))

	require.NoError(t, os.Remove(patch.File))
	assert.Greater(t, stage(), int64(len(program)))
}
