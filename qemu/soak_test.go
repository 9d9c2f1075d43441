//go:build e2e && soak

package qemu_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/qemu/qemutest"
)

var noNetwork = qemutest.Release{Version: "v1.36.3-r7", Files: map[string]string{
	"/etc/modules": "# No driver for the network.\n", paths.Drivers: "{}",
}}

func TestSoakReleasesThatExitOrHang(t *testing.T) {
	t.Parallel()
	shortWatchdog := qemutest.Board(t)
	shortWatchdog.KernelArgs = append(shortWatchdog.KernelArgs, "monok8s.watchdog=20s")
	initExits := qemutest.Release{Version: "v1.36.3-r4", Files: map[string]string{paths.Ctl: "#!/bin/sh\nexit 1\n"}}
	initHangs := qemutest.Release{Version: "v1.36.3-r5", Files: map[string]string{
		paths.Ctl: hang, paths.KernelArgs: string(bootenv.KernelArgs(shortWatchdog)),
	}}
	vm := qemutest.Boot(t, first, qemutest.Timeout(6*time.Minute)) // One wait spans four boots.

	vm.Case("an init that exits falls back", func(t *testing.T) {
		vm.StartTrialFromHost(initExits)
		assert.Equal(t, bootenv.Tries, strings.Count(vm.WaitForBoot("A"), "Kernel panic - not syncing: Attempted to kill init"))
		assert.Equal(t, "v1.36.3-r4 rolled back: "+bootenv.NoReason.Explain(), vm.Status().Upgrade)
		output, exitStatus := vm.Try("ctl logs --failed")
		assert.Equal(t, 1, exitStatus)
		assert.Contains(t, output, "no failed trial has got far enough")
	})

	vm.Case("an init that hangs is ended by the watchdog, once", func(t *testing.T) {
		vm.StartTrialFromHost(initHangs)
		assert.Equal(t, 1, strings.Count(vm.WaitForBoot("A"), "on slot B (on trial)"))
		assert.Equal(t, "v1.36.3-r5 rolled back: "+bootenv.ReasonWatchdog.Explain(), vm.Status().Upgrade)
	})

	vm.Case("a release without a network is rolled back at the deadline", func(t *testing.T) {
		vm.Upgrade(noNetwork, "--health-timeout", "1m")
		vm.WaitForBoot("A")
		assert.Contains(t, vm.Status().Upgrade,
			"v1.36.3-r7 rolled back: it did not become healthy in time: after 1m0s, ConfigureNetwork had not")
		assert.Contains(t, vm.Run("ctl logs --failed"), "version=v1.36.3-r7")
	})

	vm.Case("twenty quick power cycles change nothing", func(t *testing.T) {
		before := vm.BootState()
		for range 20 {
			vm.PowerCut()
			vm.PowerOn()
			assert.Contains(t, vm.WaitFor("monok8s: loading slot"), "loading slot A")
		}
		vm.WaitForBoot("A")
		assert.Equal(t, before, vm.BootState())
		assert.Contains(t, vm.Run("ctl logs --failed"), "version=v1.36.3-r7")
	})
}

func TestSoakTrialThatLosesPowerIsRepeatedAndThenEndedByHand(t *testing.T) {
	t.Parallel()
	vm := qemutest.Boot(t, first)
	vm.Upgrade(noNetwork) // So that the trial stays open.
	for range bootenv.Tries {
		vm.WaitFor("on slot B (on trial)")
		vm.WaitFor("ok    ReadBootState")
		vm.PowerCut()
		vm.PowerOn()
	}
	assert.Contains(t, vm.WaitForBoot("A"), "v1.36.3-r7 gets a second trial in slot B")
	vm.WaitFor("on slot B (on trial)")
	vm.WaitFor("ok    ReadBootState")

	output, exitStatus := vm.Try("ctl upgrade apply /dev/null")
	assert.Equal(t, 1, exitStatus)
	assert.Contains(t, output, "slot A is its fallback")

	vm.Enter("ctl rollback")
	vm.WaitForBoot("A")
	assert.Contains(t, vm.Status().Upgrade, "v1.36.3-r7 rolled back: "+bootenv.ReasonCancelled.Explain())
	assert.Contains(t, vm.Run("ctl logs --previous"), "version=v1.36.3 slot=A")
}

func TestSoakDamagedSlotsAreLeftBehind(t *testing.T) {
	t.Parallel()
	vm := qemutest.Boot(t, first)
	vm.Upgrade(next)
	vm.WaitForBoot("B")

	vm.Case("one that the loader can't read, and that can then be flashed again", func(t *testing.T) {
		const ext4Magic = 1024 + 0x38
		vm.PowerOff()
		vm.FlipByte(vm.Disk().SlotB.Offset + ext4Magic)
		vm.PowerOn()
		vm.WaitForBoot("A")
		assert.Equal(t, bootenv.A, vm.BootState().Committed)
		assert.Contains(t, vm.Status().Upgrade, "rolled back: its slot is damaged")
		vm.Upgrade(next)
		vm.WaitForBoot("B")
	})

	vm.Case("one whose boot gets stuck", func(t *testing.T) {
		vm.PowerOff()
		vm.FlipByte(blockOf(t, vm, bootenv.B, paths.KernelArgs) + 4000)
		vm.ReplaceConfig("monok8s.yaml", header+"  network: {managementIface: absent0}\n")
		vm.PowerOn()
		vm.WaitFor("FAIL  ConfigureNetwork")
		vm.Enter("shell busybox cat " + paths.KernelArgs)
		vm.WaitFor("on slot A (on trial)")
		assert.Contains(t, vm.WaitFor("rolled back"), "v1.36.3-r1 rolled back: its slot is damaged")
	})
}
