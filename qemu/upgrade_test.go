//go:build e2e

package qemu_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

var (
	next = qemutest.Release{Version: "v1.36.3-r1"}
	// A kernel that finds no root file system panics.
	panicking = qemutest.Release{Version: "v1.36.3-r3", Files: map[string]string{paths.Initramfs: "not an initramfs"}}
)

// bootWithData boots the first release, and writes the file that assertCommitted looks for.
func bootWithData(t *testing.T) *qemutest.VM {
	t.Helper()
	vm := qemutest.Boot(t, first)
	vm.Shell("echo saved >/var/user-data")
	return vm
}

// assertCommitted checks that the node runs a release from a committed slot, and has kept its data.
func assertCommitted(t *testing.T, vm *qemutest.VM, slot string, release qemutest.Release) {
	t.Helper()
	report := vm.Status()
	assert.Equal(t, status.Ready, report.Phase)
	assert.Equal(t, slot, report.Slot)
	assert.Equal(t, release.Version, report.Version)
	assert.False(t, report.Trial)
	state := vm.BootState()
	assert.Equal(t, bootenv.Slot(slot), state.Committed)
	assert.Equal(t, bootenv.NoSlot, state.Trial)
	assert.Equal(t, "saved", vm.Shell("busybox cat /var/user-data"))
}

func TestBootGoodAndBadReleases(t *testing.T) {
	t.Parallel()
	vm := bootWithData(t)
	assert.Equal(t, "armed", vm.Status().Watchdog)

	vm.Case("a flashed slot is tried and committed", func(t *testing.T) {
		vm.Upgrade(next)
		assert.Contains(t, vm.WaitForBoot("B"), "monok8s v1.36.3-r1 on slot B (on trial)")
		assertCommitted(t, vm, "B", next)
	})

	vm.Case("a kernel that panics falls back", func(t *testing.T) {
		vm.Upgrade(panicking)
		assert.Equal(t, bootenv.Tries, strings.Count(vm.WaitForBoot("B"), "] Kernel panic"))
		assert.Contains(t, vm.Run("ctl status"), "v1.36.3-r3 rolled back: "+bootenv.NoReason.Explain())
		assertCommitted(t, vm, "B", next)
	})

	vm.Case("a power cut after a fallback starts no trial and keeps the reason", func(t *testing.T) {
		before := vm.BootState()
		vm.PowerCut()
		vm.PowerOn()
		assert.NotContains(t, vm.WaitForBoot("B"), "Kernel panic")
		assert.Contains(t, vm.Run("ctl status"), "v1.36.3-r3 rolled back")
		assert.Equal(t, before, vm.BootState())
	})

	vm.Case("a bad block is never read, and the status says so", func(t *testing.T) {
		assertBadBlockIsNamed(t, vm, bootenv.B)
	})
}

// assertBadBlockIsNamed damages the running slot.
func assertBadBlockIsNamed(t *testing.T, vm *qemutest.VM, slot bootenv.Slot) {
	t.Helper()
	vm.FlipByte(blockOf(t, vm, slot, paths.KernelArgs) + 4000) // Past the end, where the loader doesn't look.
	output, exitStatus := vm.Try("shell echo 3 >/proc/sys/vm/drop_caches; busybox cat " + paths.KernelArgs)
	assert.NotZero(t, exitStatus)
	assert.Contains(t, output, "Input/output error")
	report := vm.Status()
	assert.Equal(t, status.Degraded, report.Phase)
	assert.Contains(t, strings.Join(report.Problems, "\n"), "slot "+string(slot)+" is damaged")
}

// blockOf returns where on the disk a file of a slot starts.
func blockOf(t *testing.T, vm *qemutest.VM, slot bootenv.Slot, path string) int64 {
	t.Helper()
	offset := vm.Disk().Slot(slot).Offset
	device := fmt.Sprintf("%s?offset=%d", vm.DiskPath(), offset)
	output, err := command.Run(t.Context(), "/sbin/debugfs", "-c", "-R", "bmap "+path+" 0", device)
	require.NoError(t, err)
	block, err := strconv.ParseInt(strings.TrimSpace(string(output)), 10, 64)
	require.NoError(t, err)
	return offset + block*4096
}
