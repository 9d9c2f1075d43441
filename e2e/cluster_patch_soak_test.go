//go:build e2e && soak

package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
)

func TestSoakClusterOfOneUpgradesWithThePatchBesideItsRelease(t *testing.T) {
	old, next := firstRelease(t), withSite(t, kubeRelease(t, payload.DefaultMinor, "-r1"), "next")
	site := t.TempDir()
	require.NoError(t, os.Symlink(next.File(t), site+"/next.img.zst"))
	_, err := command.Run(t.Context(), qemutest.Ctl(t), "catalog", "add", site+"/catalog.yaml", site+"/next.img.zst",
		"--url", "next.img.zst", "--stable", "--patch-from", old.File(t))
	require.NoError(t, err)
	t.Parallel()
	c := bootLone(t, old)
	url, sent := c.network.ServeFolder(site)

	c.k.run(t, fmt.Sprintf(`{"apiVersion": "monok8s.io/v1alpha1", "kind": "OSUpgrade", "metadata": {"name": "next"},
		"spec": {"desiredVersion": "stable", "catalog": {"url": "%s/catalog.yaml"}}}`, url), "apply", "-f", "-")
	require.Equal(t, "Completed", c.k.outcome(t, "next"))
	c.awaitSite("next")
	t.Logf("the node has fetched %d bytes", sent.Load())
	assert.Less(t, sent.Load(), int64(150_000), "the release's index alone is larger")
}
