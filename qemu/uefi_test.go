//go:build e2e

package qemu_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/qemu/qemutest"
)

func TestBootUEFIOnAmd64(t *testing.T) { testUEFI(t, board.UEFIAmd64) }

func TestBootUEFIOnArm64(t *testing.T) { testUEFI(t, board.UEFIArm64) }

// testUEFI is a few of the cases that `make soak-boards` runs, because each boot under emulated UEFI is slow.
func testUEFI(t *testing.T, boardName string) {
	t.Parallel()
	qemutest.UseBoard(t, boardName)
	t.Run("power cuts", func(t *testing.T) {
		t.Parallel()
		const inArming = 1 // The next seed cuts as GRUB counts the try.
		testPowerCuts(t, inArming, 2)
	})
	t.Run("a broken release", func(t *testing.T) {
		t.Parallel()
		vm := qemutest.Install(t, first)
		vm.ArmFromHost(panicking, 1)
		vm.FlipByte(bootenv.DiskOffset + vm.Disk().State().CopyOffsets()[0] + 40)

		vm.Case("falls back, although a copy of the boot state has rotted", func(t *testing.T) {
			vm.PowerOn()
			assert.Equal(t, 1, strings.Count(vm.WaitForBoot("A"), "] Kernel panic"))
			assert.Equal(t, "v1.36.3-r3 rolled back: "+bootenv.NoReason.Explain(), vm.Status().Upgrade)
		})
		vm.Case("a bad block is never read", func(t *testing.T) { assertBadBlockIsNamed(t, vm, bootenv.A) })
	})
}
