//go:build e2e && soak

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/status"
)

func TestSoakClusterOfOneMovesToTheNextMinor(t *testing.T) {
	r := buildReleases(t)
	t.Parallel()
	c := bootLone(t, r.old)
	node, kubernetes := "node/"+c.Name, r.nextKubernetes
	checkWrites := c.keepWriting(t)

	c.Case("the power goes while etcd is being moved, and the next boot goes on", func(t *testing.T) {
		c.k.healthTimeout = 3 * time.Minute
		c.order(t, "broken", r.broken)
		c.await("the move of etcd", func() bool { return c.has(paths.ControlPlane + "/etcd.json") })
		c.PowerCycle()
		c.awaitConsole("it is back at its snapshot")
		c.WaitUntil(func(r status.Report) bool { return r.Slot == "B" })
	})

	c.Case("a release whose kubelet never starts leaves the old OS under the new control plane", func(t *testing.T) {
		require.Equal(t, "Failed", c.k.outcome(t, "broken"))
		assert.Regexp(t, "rolled back: it did not become healthy in time.*kubelet keeps stopping",
			c.k.get(t, "osu/broken", ".status.message"))
		assert.Equal(t, "A", c.WaitForReady().Slot)
		assert.Equal(t, r.old.Version, c.k.get(t, node, ".status.nodeInfo.kubeletVersion"))
		assert.Contains(t, c.k.run(t, "", "get", "--raw", "/version"), kubernetes)
		assert.Contains(t, c.Shell("ctl logs kubelet --failed"), "FromTheFuture")
		c.awaitTag("component=etcd", r.nextEtcd)
		c.awaitTag("k8s-app=kube-proxy", r.old.Version)
		c.awaitSite("first")
	})

	c.Case("a corrected release finishes the job", func(t *testing.T) {
		c.k.healthTimeout = healthTimeout
		c.order(t, "corrected", r.next)
		require.Equal(t, "Completed", c.k.outcome(t, "corrected"))
		assert.Equal(t, "B", c.WaitForReady().Slot)
		assert.Equal(t, kubernetes, c.k.get(t, node, ".status.nodeInfo.kubeletVersion"))
		for _, label := range []string{
			"component=kube-apiserver", "component=kube-scheduler", "component=kube-controller-manager", "k8s-app=kube-proxy",
		} {
			c.awaitTag(label, kubernetes)
		}
		assert.Regexp(t, "(?s)imageTag: "+r.nextEtcd+".*kubernetesVersion: "+kubernetes, c.kubeadmConfig(t))
		c.awaitSite("next")
		checkWrites(t)
	})

	c.Case("nothing of the upgrade is left but its backups", func(t *testing.T) {
		assert.Equal(t, []string{"applied-patch.json", "good.json"}, strings.Fields(c.Shell("ls -A "+paths.ControlPlane)))
		assert.Equal(t, []string{"000001-daily.tar.zst", "000002-upgrade.tar.zst", "000003-upgrade.tar.zst"},
			strings.Fields(c.Shell("ls -A "+paths.Backups)))
		assert.NotContains(t, strings.Fields(c.Shell("ls "+paths.Kubernetes)), "tmp")
		_, err := c.Try("ctl rollback")
		assert.ErrorContains(t, err, "by a minor")
	})

	c.Case("the control plane does without elections again", func(*testing.T) {
		awaitShell(c.Node, "--leader-elect=false", "cat /proc/$(pidof kube-controller-manager)/cmdline")
		awaitWell(c.Node)
	})
}
