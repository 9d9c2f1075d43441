package rootfs

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/internal/drivers"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// indexIn also makes sure that init finds every module that the index refers to.
func indexIn(t *testing.T, files tree.Tree, name string) (index drivers.Index) {
	require.NoError(t, json.Unmarshal(files[name].Data, &index))
	for _, m := range index.Modules {
		assert.Contains(t, files, m.File)
		for _, others := range [][]string{m.Depends, m.Before, m.After} {
			assert.Subset(t, index.Modules, others)
		}
	}
	return index
}

func TestABoardWithManyDriversOfDebiansKernel(t *testing.T) {
	b := must(newBuilder(t.Context(), Options{Board: testBoard, Source: "..", Log: t.Output()}))
	b.board.Detect = board.Detect{
		Disks:     []string{"xhci-pci", "xhci-pci-renesas", "uas", "sd_mod", "drivers/mmc/core/"},
		Watchdogs: []string{"sbsa_gwdt", "softdog"}, Devices: []string{"r8169"},
	}
	b.board.Fan = &board.Fan{Controller: "emc2305"}
	b.Tools = []string{folderWith(t, "lib/firmware/renesas_usb_fw.mem", "for a disk")}
	pruned := must(b.pruneBase(t.Context()))
	early, slot, err := driverFiles(b.board, pruned)
	require.NoError(t, err)
	require.NoError(t, slot.Merge(pruned.Files))

	earlyIndex, slotIndex := indexIn(t, early, paths.EarlyDrivers), indexIn(t, slot, paths.Drivers)
	assert.Subset(t, earlyIndex.Always, []string{"i6300esb", "virtio_blk", "ext4", "dm_verity"})
	assert.Contains(t, earlyIndex.Modules["ext4"].Before, "crc32c_generic")
	assert.Contains(t, earlyIndex.Modules["uas"].Depends, "usb_storage")
	assert.Contains(t, earlyIndex.Modules["sd_mod"].Aliases, "scsi:t-0x00*")
	assert.Equal(t, "softdog", earlyIndex.Watchdogs[len(earlyIndex.Watchdogs)-1])
	assert.NotContains(t, earlyIndex.Modules, "r8169")
	assert.Subset(t, slotIndex.Detected, []string{"uas", "r8169"})
	assert.NotContains(t, slotIndex.Detected, "virtio_net", "it is in /etc/modules")
	assert.Equal(t, []string{"realtek"}, slotIndex.Modules["r8169"].Before)

	firmware, _ := early.Read("/lib/firmware/renesas_usb_fw.mem")
	assert.Equal(t, "for a disk", string(firmware))
	assert.Regexp(t, "~Module signature appended~\n$", string(early["/modules/uas.ko"].Data))
	assert.Contains(t, string(early[paths.EarlyFan].Data), "emc2305")
	assert.Contains(t, string(slot[paths.Fan].Data), "emc2305")
}

func TestAnOverlayThatWouldLeaveTheFanUndrivenIsRefused(t *testing.T) {
	mono, err := board.Get("mono-gateway-dk")
	require.NoError(t, err)
	check := func(setting string) error { return checkFan(tree.Tree{paths.Fan: lines(setting)}, mono) }
	const curve = `"minPWM": 80, "lowCelsius": 40, "fullCelsius": 70}`
	assert.NoError(t, check(`{"controller": "emc2305", `+curve))
	assert.ErrorContains(t, check(`{"controller": "emc2350", `+curve), `the board's is "emc2305"`)
	assert.ErrorContains(t, check(`{"controller": "emc2305" `+curve), paths.Fan+": invalid character")
}
