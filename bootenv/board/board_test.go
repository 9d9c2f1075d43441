package board

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryShippedBoardIsValid(t *testing.T) {
	require.Contains(t, Names(), "qemu-aarch64")
	for _, name := range Names() {
		_, err := Get(name)
		assert.NoError(t, err)
	}
}

func TestEveryBoardHasItsPageInTheManual(t *testing.T) {
	for _, name := range Names() {
		page := name + ".md"
		if name == "qemu-aarch64" {
			page = "vm.md"
		}
		found, err := filepath.Glob("../../docs/*/" + page)
		require.NoError(t, err)
		assert.NotEmpty(t, found, "the manual has no page %s", page)
	}
}

func TestUnknownBoardNamesTheKnownOnes(t *testing.T) {
	_, err := Get("toaster")
	assert.ErrorContains(t, err, "qemu-aarch64")
}

func TestMistakesInABoardAreFound(t *testing.T) {
	for problem, spoil := range map[string]func(*Board){
		"the loader's shell":    func(b *Board) { b.KernelArgs = []string{"a;b"} },
		"go together":           func(b *Board) { b.DeviceTree = "" },
		"single quotes":         func(b *Board) { b.UBoot.Bootcmd = "echo 'hello'" },
		"without uboot.bootcmd": func(b *Board) { b.UBoot.Bootcmd = "" },
		"a size and places":     func(b *Board) { b.UBoot.Environment.Size = 0 },
		"its own name":          func(b *Board) { b.UBoot.Environment.Places[1].Name = "nor" },
		"and kernelArg":         func(b *Board) { b.UBoot.Environment.Places[1].KernelArg = "boot_medium=qspi" },
		"place nor must":        func(b *Board) { b.UBoot.Environment.Places[0].Medium = "nand" },
		"place emmc must":       func(b *Board) { b.UBoot.Environment.Places[1].Offset = FirmwareEnd - 512 },
		"kernelAddress needs":   func(b *Board) { b.UBoot.InitramfsAddress = b.UBoot.KernelAddress + 1<<20 },
		"fan.minPWM":            func(b *Board) { b.Fan.MinPWM = 0 },
		"neither a module's":    func(b *Board) { b.Detect.Disks = []string{"drivers/ata"} },
		"is in order":           func(b *Board) { b.Detect.Watchdogs = []string{"drivers/watchdog/"} },
		"a Debian package":      func(b *Board) { b.Firmware = []string{"rtl_nic/rtl8168h-2.fw"} },
		"without CONFIG_":       func(b *Board) { b.KernelOptions[0].Option = "CONFIG_SFP" },
		"doesn't list":          func(b *Board) { b.Drivers = nil },
		"slotMiB":               func(b *Board) { b.SlotMiB = 0 },
	} {
		b, err := Get("mono-gateway-dk")
		require.NoError(t, err)
		spoil(&b)
		assert.ErrorContains(t, b.Check(), problem)
	}
}
