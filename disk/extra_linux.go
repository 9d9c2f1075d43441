package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/command"
)

// Extra is an additional disk with ext4, identified by its device or its serial number. The device may be one of
// udev's names in /dev/disk/by-uuid or /dev/disk/by-label, though a node has no udev.
type Extra struct {
	Device, Serial string
}

// Prepare returns the disk's device, ready to mount. It formats the disk only if it is blank. own is the node's boot
// disk, if it has one.
func (e Extra) Prepare(ctx context.Context, own Layout) (device string, err error) {
	if device, err = e.Find(); err != nil {
		return "", err
	}
	ownDevices := []string{
		own.Path, own.Boot.Device, own.BootState.Device, own.SlotA.Device, own.SlotB.Device, own.Data.Device,
	}
	for _, taken := range ownDevices {
		if taken != "" && (Number(taken) == Number(device) || strings.HasPrefix(device, taken+"boot")) {
			return "", fmt.Errorf("%s is part of the node's own disk", device)
		}
	}
	found, err := inspect(device)
	switch {
	case err != nil:
		return "", err
	case found.ext4 && found.busy:
		return device, nil // A pod still has it mounted, so it can't be checked now.
	case found.ext4 && found.marked:
		return device, errors.Join(setFormattingMark(device, false), checkExtra(ctx, device))
	case found.ext4:
		return device, checkExtra(ctx, device)
	case found.busy || !found.blank && !found.marked:
		return "", fmt.Errorf("%s has something on it that is not ext4, so it is left alone; "+
			"name a partition with ext4, or zero its first and last MiB to have it formatted", device)
	}
	if err := setFormattingMark(device, true); err != nil {
		return "", err
	}
	size := fmt.Sprint((found.size-mib)>>10, "k") // The last MiB holds the mark.
	args := []string{"-q", "-F", "-t", "ext4", "-m", "0"}
	if own.HasQuotas() {
		args = append(args, withQuotas...)
	}
	if _, err := command.Run(ctx, "mke2fs", append(args, device, size)...); err != nil {
		return "", fmt.Errorf("formatting %s: %w", device, err)
	}
	return device, setFormattingMark(device, false)
}

// formattingMark is at the end of a disk while mke2fs runs, so that an interrupted format starts again. It is stored
// on the disk itself, so it can't be applied to the wrong disk.
const formattingMark = "monok8s is formatting this disk\n"

type contents struct {
	size                      int64
	busy, ext4, blank, marked bool
}

func inspect(device string) (found contents, err error) {
	f, size, err := openSized(device, os.O_RDONLY|unix.O_EXCL)
	found.busy = errors.Is(err, unix.EBUSY)
	if found.busy {
		f, size, err = openSized(device, os.O_RDONLY)
	}
	if err != nil {
		return found, err
	}
	defer f.Close()
	if size < 4*mib {
		return found, fmt.Errorf("%s is too small for a file system", device)
	}
	head, tail := make([]byte, mib), make([]byte, mib)
	_, headErr := f.ReadAt(head, 0)
	_, tailErr := f.ReadAt(tail, size-mib)
	_, notExt4 := ext4Size(f)
	found.size = size
	found.ext4 = notExt4 == nil
	found.blank = isZero(head) && isZero(tail)
	found.marked = bytes.HasSuffix(tail, []byte(formattingMark))
	return found, errors.Join(headErr, tailErr)
}

func setFormattingMark(device string, set bool) error {
	f, size, err := openSized(device, os.O_RDWR|unix.O_EXCL)
	if err != nil {
		return err
	}
	text := make([]byte, len(formattingMark))
	if set {
		copy(text, formattingMark)
	}
	_, err = f.WriteAt(text, size-int64(len(text)))
	return errors.Join(err, f.Sync(), f.Close())
}

func isZero(data []byte) bool { return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 }) }

func checkExtra(ctx context.Context, device string) error {
	if err := repair(ctx, device); err != nil {
		return fmt.Errorf("%s failed its check; repair it with \"e2fsck %[1]s\": %w", device, err)
	}
	return nil
}

// Number returns the device number of a block device, or 0 for anything else.
func Number(device string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(device, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFBLK {
		return 0
	}
	return stat.Rdev
}

// Find returns the disk's device.
func (e Extra) Find() (string, error) {
	if e.Device != "" && Number(e.Device) != 0 {
		return e.Device, nil
	}
	if strings.HasPrefix(e.Device, byUUID) || strings.HasPrefix(e.Device, byLabel) {
		return findNamed(e.Device, blockDevices())
	}
	var seen, found []string
	disks, _ := filepath.Glob("/sys/block/*/device") // It fails only on a malformed pattern.
	for _, link := range disks {
		device, serial := "/dev/"+filepath.Base(filepath.Dir(link)), serialOf(filepath.Dir(link))
		if e.Serial != "" && serial == e.Serial {
			found = append(found, device)
		}
		seen = append(seen, strings.TrimSpace(device+" "+serial))
	}
	if len(found) == 1 {
		return found[0], nil
	}
	return "", fmt.Errorf("there is no disk that matches %q, or more than one; this machine has: %s",
		e.Device+e.Serial, strings.Join(seen, ", "))
}

// serialOf returns the serial number of a virtio, NVMe, MMC or SCSI disk. SCSI's file starts with a header.
func serialOf(dir string) string {
	for _, name := range []string{"serial", "device/serial", "device/vpd_pg80"} {
		if text, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
			if strings.HasSuffix(name, "pg80") {
				text = text[min(4, len(text)):]
			}
			return string(bytes.Trim(text, " \n\x00"))
		}
	}
	return ""
}
