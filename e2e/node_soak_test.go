//go:build e2e && soak

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The long form of the node tier's story. The upgrade downloads the whole release, with the default flash profile,
// and changes the workload.
func TestSoakNodeThroughAKilledAgentAnUpgradeAndAPowerCut(t *testing.T) {
	n := bootEmulatedNode(t, "next")
	n.checkFirstBoot()

	n.Case("pods don't notice that the agent is killed", func(t *testing.T) {
		pids := func(name string) string { return n.Shell(pidsScript(name)) }
		etcd, kubelet := pids("etcd"), pids("kubelet")
		n.Enter("shell kill -KILL $(busybox cut -d' ' -f4 /proc/" + kubelet + "/stat)") // The kubelet's parent.
		n.WaitFor("edge-1 is Ready")
		assert.Equal(t, etcd, pids("etcd"))
		assert.NotEqual(t, kubelet, pids("kubelet"))
		assert.Len(t, strings.Fields(pids("kubelet "+n.manifest.Runtime)), 2)
	})

	n.Case("kubectl apply moves the node to slot B with its data", func(t *testing.T) {
		require.Equal(t, "Completed", n.k.upgrade(t, "next", n.next.Version, n.Serve(n.next.File(t)), n.next.Checksum(t)))
		n.checkUpgraded(t)
	})

	n.Case("the next release updates its workload, and nobody else's", func(t *testing.T) {
		n.awaitConfigMaps("settings=next")
		n.awaitPage("/edition", "next")
		assert.Equal(t, "from-before", n.k.get(t, "configmap/users-own", ".data.word"))
	})

	n.Case("the node comes back from a power cut", func(t *testing.T) {
		n.PowerCut()
		n.PowerOn()
		n.WaitForReady()
		assert.Equal(t, n.next.Version, n.Status().Version)
		n.k = newKubectl(t, n.VM, n.Kubeconfig()) // The API's port on the host may have changed.
		n.awaitPage("/page", savedPage)
		n.awaitPage("/edition", "next")
	})
}
