package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/containerd/go-dmverity/pkg/dm"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image/manifest"
)

// readAheadKiB suits the few large programs in a slot. With the kernel's default of 128, each would wait for the disk
// and for verity hundreds of times as it starts.
const readAheadKiB = "2048"

// OpenSlot returns the device to mount a slot from, read-only. With dm-verity, the kernel checks each read. Without
// it, OpenSlot hashes the slot once and returns the slot's own partition.
func (l Layout) OpenSlot(slot bootenv.Slot) (device string, m manifest.Manifest, verity bool, err error) {
	if m, err = l.Manifest(slot); err != nil {
		return "", m, false, err
	}
	p := l.Slot(slot)
	if p.Device == "" {
		return "", m, false, fmt.Errorf("slot %s: the kernel has no device for partition %d of %s", slot, p.Number, l.Path)
	}
	if device, err = mapVerity(verityName(slot), p.Device, *m.Verity); err == nil {
		return device, m, true, nil
	}
	slog.Warn("no dm-verity, so hashing the whole slot", "slot", slot, "cause", err)
	if err := l.view(p, func(r *io.SectionReader) error { return verify(r, *m.Verity) }); err != nil {
		return "", m, false, fmt.Errorf("slot %s: %w", slot, err)
	}
	return p.Device, m, false, nil
}

func mapVerity(name, device string, v manifest.Verity) (string, error) {
	control, err := dm.Open()
	if err != nil {
		return "", err
	}
	defer control.Close()
	number, err := control.CreateDevice(name)
	if err != nil {
		return "", err
	}
	// The tree starts where the data ends, so the same number is the data's size and the tree's offset.
	blocks := v.DataSize / blockSize
	err = control.LoadTable(name, []dm.Target{{
		Type: "verity", Length: uint64(v.DataSize / sectorSize),
		Params: fmt.Sprintf("1 %s %s %d %d %d %d sha256 %s %s",
			device, device, blockSize, blockSize, blocks, blocks, v.RootHash, cmp.Or(v.Salt, "-")),
	}})
	if err == nil {
		err = control.SuspendDevice(name, false)
	}
	if err != nil {
		return "", errors.Join(err, control.RemoveDevice(name))
	}
	// udev makes the names under /dev/mapper, and a node has no udev.
	mapped := fmt.Sprintf("dm-%d", unix.Minor(number))
	if err := os.WriteFile("/sys/block/"+mapped+"/queue/read_ahead_kb", []byte(readAheadKiB), 0o644); err != nil {
		slog.Warn("could not set the slot's read-ahead", "cause", err)
	}
	return "/dev/" + mapped, nil
}
