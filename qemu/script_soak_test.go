//go:build e2e && soak

package qemu_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

func TestSoakReleaseUpdatesTheBootScript(t *testing.T) {
	t.Parallel()
	script, err := bootenv.ReleaseScript(qemutest.Board(t))
	require.NoError(t, err)
	withScript := func(version, text string) qemutest.Release {
		return qemutest.Release{Version: version, Files: map[string]string{paths.BootScript: text}}
	}
	const banner, pending = "the second edition", "The next boot that is no trial tries this release's boot script"
	vm := bootWithData(t)
	reboot := func(slot string) string {
		vm.Reboot()
		return vm.WaitForBoot(slot)
	}

	vm.Case("a new script is used after the commit", func(t *testing.T) {
		release := withScript("v1.36.3-r1", strings.Replace(string(script), "boot script", banner, 1))
		vm.Upgrade(release)
		assert.NotContains(t, vm.WaitFor(pending), banner)
		for range 2 {
			assert.Contains(t, reboot("B"), banner)
		}
		assert.Contains(t, vm.Run("ctl bootenv script"), bootenv.ScriptInUse.Explain())
		assertCommitted(t, vm, "B", release)
	})

	vm.Case("a script that only resets is given up, and reported", func(t *testing.T) {
		vm.Upgrade(withScript("v1.36.3-r2", "reboot\nreset\n"))
		for range 2 {
			vm.WaitFor(pending)
			vm.Reboot()
		}
		vm.WaitForBoot("A")
		assert.Contains(t, vm.Status().Problems, bootenv.ScriptFailed.Explain())
		vm.Run("ctl bootenv script --discard")
		assert.Equal(t, status.Ready, vm.Status().Phase)
	})
}
