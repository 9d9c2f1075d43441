//go:build e2e && (soak || bench)

package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
)

// publishNext returns a folder with a catalog, and a release after firstRelease. flags go to `ctl catalog add`.
func publishNext(t *testing.T, flags ...string) string {
	next, dir := withSite(t, kubeRelease(t, payload.DefaultMinor, "-r1"), "next"), t.TempDir()
	require.NoError(t, os.Symlink(next.File(t), dir+"/next.img.zst"))
	_, err := command.Run(t.Context(), qemutest.Ctl(t), append([]string{
		"catalog", "add", dir + "/catalog.yaml", dir + "/next.img.zst", "--url", "next.img.zst", "--stable",
	}, flags...)...)
	require.NoError(t, err)
	return dir
}

// uplinkBytes upgrades a new cluster from the folder of publishNext, and returns what that server has sent.
func uplinkBytes(t *testing.T, published string, workers int) (sent int64) {
	require.True(t, t.Run(fmt.Sprint(1+workers, " nodes"), func(t *testing.T) {
		g := upGroup(t, firstRelease(t), sandbox.Size{ControlPlanes: 1, Workers: workers})
		url, counted := g.network.ServeFolder(published)
		g.k.run(t, fmt.Sprintf(`{"apiVersion": "monok8s.io/v1alpha1", "kind": "OSUpgrade", "metadata": {"name": "next"},
			"spec": {"desiredVersion": "stable", "maxUnavailable": 3, "catalog": {"url": "%s/catalog.yaml"}}}`, url),
			"apply", "-f", "-")
		require.Equal(t, "Completed", g.follow(t, "next", ends...))
		g.k.awaitPage("next", "web")
		sent = counted.Load()
		t.Logf("the server has sent %d bytes\n%s", sent, g.k.get(t, "osup", ".items[*].status.message"))
	}))
	return sent
}
