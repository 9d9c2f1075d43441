//go:build e2e && soak

package qemu_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/qemu"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

var forPC = qemutest.Release{Version: first.Version, Board: board.UEFIAmd64}

func TestSoakPCBootsFromEachDiskWithEachNIC(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		bus       qemu.Bus
		nic, disk string
	}{
		{qemu.NVMe, "e1000e", "/dev/nvme0n1"}, {qemu.AHCI, "rtl8139", "/dev/sda"},
		{qemu.USB, "vmxnet3", "/dev/sda"}, {qemu.VirtioSCSI, "virtio-net-pci", "/dev/sda"},
	} {
		t.Run(fmt.Sprint(c.bus, " and ", c.nic), func(t *testing.T) {
			t.Parallel()
			vm := qemutest.Blank(t, forPC, qemutest.Hardware(c.bus, c.nic))
			require.NoError(t, disk.Install(t.Context(), disk.InstallOptions{
				Disk: vm.DiskPath(), Image: forPC.File(t), InPlace: true,
			}))
			vm.PowerOn()
			vm.WaitForReady()
			report := vm.Status()
			assert.Equal(t, status.Ready, report.Phase, report.Problems)
			assert.Equal(t, "armed", report.Watchdog)
			assert.Contains(t, vm.Run("ctl status"), "10.0.2.15")
			assert.Contains(t, vm.Run("ctl bootenv show"), c.disk)
		})
	}
}

func TestSoakPCWithSecureBootTakesOnlyASignedKernel(t *testing.T) {
	t.Parallel()
	vm := qemutest.Boot(t, forPC, qemutest.SecureBoot)
	assert.Contains(t, vm.Run("ctl logs kernel -n -1"), "Secure boot enabled")
	assert.Equal(t, status.Ready, vm.Status().Phase)

	vm.Case("the screen's keyboard reaches a prompt", func(t *testing.T) {
		vm.PressKeys("shell cat /dev/vcs1 >/run/screen\n")
		vm.Eventually(func() error {
			if output, exitStatus := vm.Try("shell busybox grep -c 'is Ready after' /run/screen"); exitStatus != 0 {
				return fmt.Errorf("the screen doesn't say that the node is Ready: %s", output)
			}
			return nil
		})
	})

	vm.Case("a changed kernel is refused", func(t *testing.T) {
		vm.Upgrade(qemutest.Release{Version: next.Version, Board: board.UEFIAmd64})
		vm.WaitForBoot("B")
		vm.PowerOff()
		vm.FlipByte(blockOf(t, vm, bootenv.B, paths.Kernel) + 1<<20)
		vm.PowerOn()
		assert.Contains(t, vm.WaitForBoot("A"), "bad shim")
	})
}

func TestSoakPCInstallsItselfFromAStick(t *testing.T) {
	t.Parallel()
	vm := qemutest.Blank(t, forPC, qemutest.Hardware(qemu.NVMe, ""))
	stick := filepath.Join(t.TempDir(), "stick")
	config := []disk.File{{Name: "monok8s.yaml", Data: []byte(header + "  network: {hostname: from-the-stick}\n")}}
	require.NoError(t, disk.Install(t.Context(), disk.InstallOptions{
		Disk: stick, Image: forPC.File(t), Config: config, Size: 7 << 30,
	}))
	copyDisk(t, stick, vm.DiskPath())
	require.NoError(t, os.Truncate(vm.DiskPath(), 16<<30))

	vm.Case("the stick is not confused with a disk that was written from the same image", func(t *testing.T) {
		vm.Stick(stick)
		vm.PowerOn()
		assert.Contains(t, vm.WaitForBoot("A"), "identity of its own")
		assert.Contains(t, vm.Run("ctl bootenv show"), "/dev/sda")
	})

	vm.Case("it lists the disks, and asks first", func(t *testing.T) {
		output, exitStatus := vm.Try("ctl install")
		assert.Equal(t, 2, exitStatus)
		assert.Regexp(t, `other disks are:\s+/dev/nvme0n1 +16.* QEMU NVMe Ctrl, disk, with a monok8s node`, output)
		for _, c := range []struct{ answer, outcome string }{{"n", "nothing was changed"}, {"y", "remove /dev/sda"}} {
			vm.Enter("ctl install --disk /dev/nvme0n1")
			vm.WaitForQuestion()
			vm.Type(c.answer + "\r")
			vm.WaitFor(c.outcome)
		}
	})

	vm.Case("the disk boots alone, with the stick's config", func(t *testing.T) {
		vm.PowerOff()
		vm.Stick("")
		vm.PowerOn()
		assert.NotContains(t, vm.WaitForBoot("A"), "identity of its own")
		assert.Equal(t, "from-the-stick", vm.Status().Node)
		assert.Greater(t, vm.Disk().Data.Size, int64(11<<30))
	})
}
