//go:build e2e && soak

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/qemu/qemutest"
)

func TestSoakEmulatedNodeWithOneGiBRunsAnAppAndTakesAnUpgrade(t *testing.T) {
	n := bootEmulatedNode(t, "next", qemutest.Memory(1024))
	// checkRoom fails if the lack of memory has cost any process or pod its life.
	checkRoom := func(t *testing.T) {
		t.Log(n.Shell("echo $(grep -e MemTotal -e MemAvailable -e AnonHugePages /proc/meminfo; cat /proc/pressure/memory)"))
		assert.Equal(t, "oom_kill 0", n.Shell("grep oom_kill /proc/vmstat"))
		assert.Empty(t, n.k.get(t, "events --field-selector=reason=Evicted", ".items[*].message"))
		report := n.Status()
		assert.Empty(t, report.Actions)
		assert.Empty(t, report.Faults)
	}
	n.Case("the app answers", func(t *testing.T) {
		n.awaitPage("/edition", "first")
		checkRoom(t)
	})
	n.Case("the next release is committed, and its app answers", func(t *testing.T) {
		require.Equal(t, "Completed", n.k.upgrade(t, "next", n.next.Version, n.Serve(n.next.File(t)), n.next.Checksum(t)))
		assert.Equal(t, n.next.Version, n.Status().Version)
		n.awaitPage("/edition", "next")
		checkRoom(t)
	})
}
