//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/qemu/qemutest"
)

// These stories run in CI. Together they show each capability of a cluster once, on real Kubernetes. Each can run
// alone. Their variations and rarer faults are in the TestSoak stories.
// The longest is the first test of its tier, so that it does not wait for a slot of -parallel.

func TestClusterOfTwoUpgradesToTheNextMinorWhileItServes(t *testing.T) {
	stamped := qemutest.StampedNextMinor(t)
	old, next := firstRelease(t), withSite(t, stamped.Release(""), "next")
	t.Parallel()
	g := upGroup(t, old, sandbox.Size{ControlPlanes: 1, Workers: 1})

	g.network.Case("helm installs a chart with a volume, a load balancer, a policy and an autoscaler", func(t *testing.T) {
		g.awaitReady(g.nodes...)
		g.installChart(t)
		g.checkChart(t)
	})

	g.network.Case("one object upgrades the control plane, etcd and the worker", func(t *testing.T) {
		checkCalls, checkWrites := g.keepCalling(t, g.nodes...), keepWriting(t, &g.k, g.client)
		// A worker may not read a Deployment, so the control plane runs this check for it.
		g.moreSpec = `, "healthChecks": [{"condition": {"apiVersion": "apps/v1", "kind": "Deployment",
			"namespace": "kube-system", "name": "coredns", "type": "Available"}}]`
		require.Equal(t, "Completed", g.upgrade(t, "next", next))
		assert.Equal(t, "{}", g.k.get(t, "osup", ".items[*].status.clusterChecks"))
		g.checkRuns(t, next.Version)
		g.checkEtcdRuns(t, etcdTag(stamped.Etcd), 1)
		checkCalls(t)
		checkWrites(t)
		assert.Regexp(t, `(?s)Draining .*TurnGiven .*NodeUpgraded `, g.k.run(t, "", "describe", "osu", "next"))
	})

	g.network.Case("the release's manifests follow, and pods reach each other by name", func(*testing.T) {
		g.k.awaitOutput("next", "get", "configmap/settings", "-o", "jsonpath={.data.edition}")
		g.k.awaitPage("next", "pair")
	})

	var revoked *group
	g.network.Case("people get credentials by name, and a revoked one is refused at both doors", func(t *testing.T) {
		g.checkViewer(t, g.addUser(t, "support", "view"))
		revoked = g.addUser(t, "contractor", "admin")
		g.checkRevocation(t, revoked, "contractor")
	})

	g.network.Case("the chart still has its data and its policy, also after a power cut", func(t *testing.T) {
		g.awaitReceipt()
		g.hostOfChart(t).PowerCycle()
		g.awaitReady(g.nodes...)
		g.awaitReceipt()
		g.checkChartIsIsolated(t)
		revoked.awaitRefused(t, "is revoked", g.nodes...)
	})
}

func TestClusterOfThreeToleratesTheLossOfOne(t *testing.T) {
	release := firstRelease(t)
	t.Parallel()
	g := upGroup(t, release, sandbox.Size{ControlPlanes: 3})

	g.network.Case("three control planes form one cluster", func(*testing.T) {
		g.awaitReady(g.nodes...)
		g.awaitMembers(g.nodes[0], g.nodes...)
	})

	g.network.Case("a partition cuts off the holder of the virtual IP, and no write is lost", func(t *testing.T) {
		g.checkPartitionOfHolder(t, g.nodes...)
	})
}

func TestClusterOfOneRecoversFromDamage(t *testing.T) {
	release, refused := firstRelease(t), shop{revision: 1, change: refusedObject}.build(t)
	t.Parallel()
	c := installLone(t, release)
	c.PowerOn()
	c.awaitConsole("ok    RepairFiles")
	c.PowerCycle()
	c.connect(t)
	formed := c.k.clusterID(t)

	c.Case("the power went in kubeadm init, and the cluster serves", func(*testing.T) { c.awaitSite("first") })

	c.Case("a change to the config reaches the kubelet and the Node", func(t *testing.T) {
		file := edited(t, c.Shell("ctl config get"), func(s *spec) {
			s.KubeletPatch, s.NodeLabels = "maxPods: 77", map[string]string{"shelf": "3"}
		})
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(c.Path("/tmp/monok8s.yaml"), text, 0o600))
		c.Shell("ctl config apply /tmp/monok8s.yaml")
		c.k.awaitOutput("77 3", "get", "node", c.Name, "-o", "jsonpath={.status.capacity.pods} {.metadata.labels.shelf}")
		c.WaitForReady()
	})

	c.Case("pods don't notice that the agent is killed", c.checkPodsOutliveTheAgent)

	c.Case("half-written files are repaired, and an expired certificate is renewed", func(t *testing.T) {
		signalAgent(t, c.Node, "STOP") // Or it would renew the certificate at once.
		ageCertificates(t, c.Node, 400, "etcd/server.crt")
		c.Shell(damageFiles)
		c.PowerCycle()
		c.WaitForReady()
		c.checkFilesWereRepaired(t)
		assert.Regexp(t, "Renewed for a year: .*etcd/server.crt", c.Console())
		assert.Equal(t, formed, c.k.clusterID(t))
	})

	c.Case("a release with an object that the API refuses goes back, with the objects that it had changed",
		func(t *testing.T) {
			podAddresses := func() []string { return strings.Fields(c.Shell("ls " + netcfg.PodAddressDir + "/10.*")) }
			c.awaitSite("first")
			before := podAddresses()
			c.order(t, "refused", refused)
			require.Equal(t, "Failed", c.k.outcome(t, "refused"))
			assert.Contains(t, c.k.get(t, "osu/refused", ".status.message"), "the API server refuses ConfigMap typo")
			c.k.awaitOutput("settings first", "get", "configmaps", "--selector=app=web",
				"--field-selector=metadata.name!=retired",
				"-o", "jsonpath={.items[*].metadata.name} {..data.edition}")
			c.awaitSite("first")
			for _, address := range podAddresses() {
				assert.NotContains(t, before, address, "a Service's old endpoints would lead to another pod")
			}
		})

	offsite := newOffsite(t, c.network)
	var lastSale string
	c.Case("a database under writes is backed up to S3, and no Secret lies anywhere as plain text", func(t *testing.T) {
		plantSecret(t, c.k, "safe")
		c.startLedger(t)
		lastSale = c.awaitSales(t, 1)
		offsite.schedule(c.Node, sqliteFolder)
		awaitBackup(c.Node, time.Time{})
		checkEtcdHidesSecret(t, c.Node)
		offsite.checkHasNo(t, plantedSecret)
		verified, err := offsite.ctl(t, "backup", "verify", offsite.Place, "--key", offsite.keyFile)
		require.NoError(t, err)
		assert.Regexp(t, `volume +default/data-ledger-0 .* good`, verified)
	})

	c.Case("the disk is destroyed, and a box with another address brings the shop back", func(t *testing.T) {
		next := c.replaceBox(t, offsite, release, 2)
		next.PowerOn()
		next.connect(t)
		assert.Equal(t, formed, next.k.clusterID(t))
		checkSecretIsReadable(t, next.k, "safe")
		next.checkLedgerHas(t, lastSale)
		next.awaitSite("first")
	})
}
