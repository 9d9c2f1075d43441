package qemu_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

var (
	next       = qemutest.Release{Version: "v1.36.3-r1"}
	unloadable = qemutest.Release{Version: "v1.36.3-r2", Files: map[string]string{paths.Kernel: "not a kernel"}}
	// A kernel that finds no root file system panics.
	panicking = qemutest.Release{Version: "v1.36.3-r3", Files: map[string]string{paths.Initramfs: "not an initramfs"}}
)

func TestOneNodeThroughGoodAndBadReleases(t *testing.T) {
	t.Parallel()
	vm := qemutest.Boot(t, first)
	vm.Shell("echo precious >/var/keepsake")
	bootID := func() string { return vm.Shell("busybox cat /proc/sys/kernel/random/boot_id") }
	firstBoot := bootID()
	settledOn := func(t *testing.T, slot string, release qemutest.Release) {
		t.Helper()
		report := vm.Status()
		assert.Equal(t, status.Ready, report.Phase)
		assert.Equal(t, slot, report.Slot)
		assert.Equal(t, release.Version, report.Version)
		assert.False(t, report.Trial)
		state := vm.BootState()
		assert.Equal(t, bootenv.Slot(slot), state.Committed)
		assert.Equal(t, bootenv.NoSlot, state.Trial)
		assert.Equal(t, "precious", vm.Shell("busybox cat /var/keepsake"))
	}
	refuses := func(t *testing.T, url, checksum, cause string) {
		t.Helper()
		output, exitStatus := vm.Try("ctl upgrade apply " + url + " --checksum " + checksum)
		assert.Equal(t, 1, exitStatus)
		assert.Contains(t, output, cause)
		assert.Equal(t, firstBoot, bootID())
		settledOn(t, "A", first)
	}

	vm.Case("a URL that is no release leaves the node running", func(t *testing.T) {
		const page = "<html><body>Please sign in</body></html>"
		url := vm.ServeHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) }))
		refuses(t, url, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(page))), "not a release")
	})

	vm.Case("a wrong checksum leaves the node running", func(t *testing.T) {
		refuses(t, vm.Serve(next.File(t)), first.Checksum(t), "checksum")
		_, err := vm.Disk().Manifest(bootenv.B)
		assert.Error(t, err, "the refused release is whole in its slot")
	})

	vm.Case("a flashed slot is tried and committed", func(t *testing.T) {
		vm.Upgrade(next)
		assert.Contains(t, vm.WaitForBoot("B"), "monok8s v1.36.3-r1 on slot B (on trial)")
		settledOn(t, "B", next)
	})

	vm.Case("a kernel that won't load falls back", func(t *testing.T) {
		vm.Upgrade(unloadable)
		vm.WaitForBoot("B")
		assert.Contains(t, vm.Run("ctl status"), "v1.36.3-r2 rolled back: "+bootenv.ReasonKernelLoad.Explain())
		settledOn(t, "B", next)
	})

	vm.Case("a kernel that panics falls back", func(t *testing.T) {
		vm.Upgrade(panicking)
		assert.Equal(t, bootenv.Tries, strings.Count(vm.WaitForBoot("B"), "] Kernel panic"))
		assert.Contains(t, vm.Run("ctl status"), "v1.36.3-r3 rolled back: "+bootenv.NoReason.Explain())
		settledOn(t, "B", next)
	})

	vm.Case("a power cut after a fallback starts no trial and keeps the reason", func(t *testing.T) {
		before := vm.BootState()
		vm.PowerCut()
		vm.PowerOn()
		assert.NotContains(t, vm.WaitForBoot("B"), "Kernel panic")
		assert.Contains(t, vm.Run("ctl status"), "v1.36.3-r3 rolled back")
		assert.Equal(t, before, vm.BootState())
	})
}
