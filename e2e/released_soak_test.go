//go:build e2e && soak

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
	"monok8s.io/monok8s/status"
)

// buildWithSite is buildWithKubernetes with the first edition of the site.
func (r lastRelease) buildWithSite(t *testing.T, version string) string {
	return r.buildWithKubernetes(t, version, buildSite(t, "amd64").flags(t, "first")...)
}

func TestSoakReleasedClusterUpgradesGoesBackAndIsRestored(t *testing.T) {
	last, lastVersion := buildLastRelease(t), kubeRelease(t, payload.DefaultMinor, "").Version
	lastFile := last.buildWithSite(t, lastVersion)
	next := withSite(t, kubeRelease(t, payload.DefaultMinor, "-r1"), "next")
	broken := kubeRelease(t, payload.DefaultMinor, "-r1")
	broken.Files = map[string]string{"/usr/bin/kubelet": "#!/bin/sh\nexit 1\n"}
	broken = withSite(t, broken, "next")
	stamped := qemutest.StampedNextMinor(t)
	nextMinor := withSite(t, stamped.Release(""), "next")
	t.Parallel()

	g := newGroup(t, 2)
	controlPlane, backup := g.nodes[0], filepath.Join(t.TempDir(), "backup.tar.zst")
	last.install(t, g, lastFile)
	var clusterID string
	// checkServes checks that the cluster is still the same one, has its data, and runs an edition of the site.
	checkServes := func(t *testing.T, edition string) {
		g.awaitReady(g.nodes...)
		assert.Equal(t, clusterID, g.k.clusterID(t))
		assert.Equal(t, "b3JkZXJz", g.k.get(t, "secret/users-own", ".data.word"))
		g.k.awaitOutput(edition, "get", "configmap/settings", "-o", "jsonpath={.data.edition}")
		g.k.awaitPage(edition, "web")
	}

	g.network.Case("the last release forms a cluster, runs a workload and writes a backup", func(t *testing.T) {
		g.awaitReady(g.nodes...)
		clusterID = g.k.clusterID(t)
		g.k.run(t, "", "create", "secret", "generic", "users-own", "--from-literal", "word=orders")
		// The last release accepts these, and does nothing about them.
		g.k.run(t, `{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny-all"},
			"spec": {"podSelector": {}}}`, "apply", "-f", "-")
		g.k.run(t, "", "create", "service", "loadbalancer", "pending", "--tcp", "80")
		checkServes(t, "first")
		last.on(t, g, controlPlane, "etcd", "snapshot", backup)
		g.k.run(t, "", "create", "configmap", "after-the-backup")
	})
	checkWrites := keepWriting(t, &g.k, g.client)

	g.network.Case("a trial of the checkout fails, and the last release takes over again", func(t *testing.T) {
		g.k.healthTimeout = 3 * time.Minute
		require.Equal(t, "Failed", g.upgrade(t, "broken", broken))
		g.k.healthTimeout = healthTimeout
		assert.Regexp(t, "rolled back: .*kubelet", g.k.get(t, "osu/broken", ".status.message"))
		awaitCommitted(controlPlane, lastVersion, "A")
		checkServes(t, "first")
		g.k.run(t, "", "delete", "osu/broken")
	})

	g.network.Case("both nodes upgrade to the checkout", func(t *testing.T) {
		require.Equal(t, "Completed", g.upgrade(t, "next", next))
		for _, node := range g.nodes {
			awaitCommitted(node, next.Version, "B")
		}
		checkServes(t, "next")
	})

	g.network.Case("the built-in services stay off, and the doctor says what each would change", func(t *testing.T) {
		assert.Equal(t, "{}", g.k.get(t, "service/pending", ".status.loadBalancer"))
		assert.Empty(t, g.k.run(t, "", "get", "storageclass/local", "apiservice/v1beta1.metrics.k8s.io", "--ignore-not-found"))
		doctor := g.must(t, controlPlane, "doctor", "-o", "json")
		for _, words := range []string{"default StorageClass local", "default/pending", "default/deny-all", "kubectl top"} {
			assert.Regexp(t, "is off; on, [^\n]*"+words, doctor)
		}
	})

	g.network.Case("ctl rollback returns each node to the last release", func(t *testing.T) {
		for _, node := range slices.Backward(g.nodes) {
			last.on(t, g, node, "rollback")
			awaitCommitted(node, lastVersion, "A")
		}
		checkServes(t, "first")
		g.k.run(t, "", "delete", "osu/next")
	})

	g.network.Case("the last release hands the control plane over to the checkout's next minor", func(t *testing.T) {
		require.Equal(t, "Completed", g.upgrade(t, "next-minor", nextMinor))
		g.checkRuns(t, nextMinor.Version)
		g.checkEtcdRuns(t, etcdTag(stamped.Etcd), 1)
		checkServes(t, "next")
		checkWrites(t)
	})

	g.network.Case("Secrets are encrypted once the owner asks", func(t *testing.T) {
		assert.Contains(t, g.must(t, controlPlane, "doctor", "-o", "json"), "`ctl secrets encrypt`")
		g.must(t, controlPlane, "secrets", "encrypt")
		plantSecret(t, g.k, "safe")
		checkEtcdHidesSecret(t, controlPlane)
		checkStoredWithKey(t, controlPlane, "users-own", "")
		assert.Contains(t, g.must(t, controlPlane, "logs", "audit"), `"name":"safe"`)
		checkServes(t, "next")
	})

	checkRestored := func(t *testing.T) {
		g.k.awaitOutput("", "get", "configmap/after-the-backup", "--ignore-not-found", "-o", "name")
		controlPlane.WaitUntil(func(r status.Report) bool { return r.Version == nextMinor.Version && r.Booted() })
		checkServes(t, "next")
	}

	g.network.Case("the checkout restores the last release's backup on a running node", func(t *testing.T) {
		g.k.run(t, "", "get", "configmap/after-the-backup")
		g.must(t, controlPlane, "etcd", "restore", backup)
		checkRestored(t)
	})

	g.network.Case("the checkout restores the last release's backup on a blank disk", func(t *testing.T) {
		g.k.run(t, "", "create", "configmap", "after-the-backup")
		controlPlane.PowerCut()
		require.NoError(t, os.Remove(controlPlane.DiskPath()))
		controlPlane.Install(nextMinor, "--restore", backup)
		controlPlane.PowerOn()
		checkRestored(t)
	})
}

func TestSoakReleasedNodeThatGoesBackElectsAgain(t *testing.T) {
	last, lastVersion := buildLastRelease(t), kubeRelease(t, payload.DefaultMinor, "").Version
	lastFile, next := last.buildWithSite(t, lastVersion), withSite(t, kubeRelease(t, payload.DefaultMinor, "-r1"), "next")
	t.Parallel()

	g := newGroup(t, 1)
	node := g.nodes[0]
	last.install(t, g, lastFile)

	g.network.Case("a cluster of the last release stops electing after an upgrade and a change of its settings", func(t *testing.T) {
		g.awaitReady(node)
		require.Equal(t, "Completed", g.upgrade(t, "next", next))
		g.k.run(t, "", "delete", "osu/next")
		changeSettings(kubeadmPatch("event-ttl=2h"), node)
		g.awaitLeaders("monok8s-without-election_")
		awaitShell(node, "--leader-elect=false", "cat /proc/$(pidof kube-controller-manager)/cmdline")
	})

	g.network.Case("back on the last release, both pods lead", func(t *testing.T) {
		last.on(t, g, node, "rollback")
		awaitCommitted(node, lastVersion, "A")
		assert.NotContains(t, g.k.run(t, "", "get", "--namespace=kube-system", "leases"), "monok8s-without-election_")
		g.awaitLeaders(node.Name + "_")
		g.k.awaitPage("first", "web")
	})
}
