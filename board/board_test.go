package board

import (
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

func TestUnknownBoardNamesTheKnownOnes(t *testing.T) {
	_, err := Get("toaster")
	assert.ErrorContains(t, err, "qemu-aarch64")
}

func TestMistakesInABoardAreFound(t *testing.T) {
	for problem, spoil := range map[string]func(*Board){
		"U-Boot's shell":      func(b *Board) { b.KernelArgs = []string{"a;b"} },
		"go together":         func(b *Board) { b.DeviceTree = "board.dtb" },
		"kernelAddress needs": func(b *Board) { b.UBoot.InitramfsAddress = b.UBoot.KernelAddress + 1<<20 },
		"slotMiB":             func(b *Board) { b.SlotMiB = 0 },
	} {
		b, err := Get("qemu-aarch64")
		require.NoError(t, err)
		spoil(&b)
		assert.ErrorContains(t, b.Check(), problem)
	}
}
