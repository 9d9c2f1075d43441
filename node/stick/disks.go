//go:build linux

package stick

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/sysfs"
)

// maxVolumes limits the partitions of one stick that are looked at.
const maxVolumes = 16

// Disk is a USB disk with a medium.
type Disk struct {
	Device string
	// Volumes are its partitions, or the disk itself if it has none.
	Volumes []string
	// Insertion changes when the stick is plugged in again, or the kernel finds more partitions on it.
	Insertion string
}

// errNotForUs is in the error for a volume that was never meant to hold a release.
var errNotForUs = errors.New("is left alone")

// Linux is the machine's own disks.
type Linux struct {
	// Root has the folders sys and dev.
	Root string
}

// USBDisks lists them without reading any.
func (l Linux) USBDisks() (disks []Disk) {
	entries, _ := os.ReadDir(filepath.Join(l.Root, "sys/block")) // Without sysfs no disk can be found.
	for _, entry := range entries {
		if found, isUSB := l.describe(entry.Name()); isUSB {
			disks = append(disks, found)
		}
	}
	return disks
}

func (l Linux) describe(name string) (found Disk, isUSB bool) {
	dir := filepath.Join(l.Root, "sys/block", name)
	if place, _ := os.Readlink(dir); !strings.Contains(place, "/usb") || sysfs.Text(dir, "size") == "0" {
		return Disk{}, false
	}
	found.Device = filepath.Join(l.Root, "dev", name)
	if _, err := os.Stat(found.Device); err != nil { // A node in namespaces sees its host's sysfs.
		return Disk{}, false
	}
	partitions := sysfs.Glob(dir, name+"*/partition")
	for _, partition := range partitions {
		found.Volumes = append(found.Volumes, filepath.Join(l.Root, "dev", filepath.Base(filepath.Dir(partition))))
	}
	if found.Volumes == nil {
		found.Volumes = []string{found.Device}
	}
	found.Insertion = fmt.Sprintln(name, sysfs.Text(dir, "diskseq"), sysfs.Text(dir, "size"), len(partitions))
	return found, true
}

// HoldsAny reports whether a disk is, or has as a partition, one of the reserved ones.
func (Linux) HoldsAny(found Disk, reserved []disk.Extra) bool {
	return slices.ContainsFunc(reserved, func(extra disk.Extra) bool {
		device, err := extra.Find()
		if err != nil {
			return false
		}
		same := func(volume string) bool { return disk.Number(volume) == disk.Number(device) }
		return same(found.Device) || slices.ContainsFunc(found.Volumes, same)
	})
}

// Mount mounts a volume so that nothing is written to it, and nothing on it can run.
func (l Linux) Mount(volume, dir string) (unmount func(), err error) {
	kind, options, err := probe(volume)
	if err != nil {
		return nil, err
	}
	// Even a read-only mount of ext4 writes, to free orphans and to record errors, unless the device refuses.
	unprotect, err := writeProtect(volume)
	if err != nil {
		return nil, fmt.Errorf("%s can't be made read-only: %w", volume, err)
	}
	if err = os.MkdirAll(dir, 0o700); err == nil {
		err = unix.Mount(volume, dir, kind, unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, options)
	}
	if err != nil {
		unprotect()
		if errors.Is(err, unix.ENODEV) {
			return nil, fmt.Errorf("%s can't be mounted, because the release has no driver for %s", volume, kind)
		}
		return nil, fmt.Errorf("%s can't be mounted as %s: %w", volume, kind, err)
	}
	return func() {
		l.Unmount(dir)
		unprotect()
	}, nil
}

// Unmount detaches whatever is mounted on dir, even if its disk has gone.
func (Linux) Unmount(dir string) {
	_ = unix.Unmount(dir, unix.MNT_DETACH) // It fails only if nothing is mounted there.
}

// probe returns the type of a volume's file system, and the options to mount it with.
func probe(volume string) (kind, options string, err error) {
	f, err := os.OpenFile(volume, os.O_RDONLY|unix.O_EXCL, 0)
	if errors.Is(err, unix.EBUSY) {
		return "", "", fmt.Errorf("%s %w, because it is in use", volume, errNotForUs)
	} else if err != nil {
		return "", "", err
	}
	defer f.Close()
	start := make([]byte, 2048)
	if _, err := f.ReadAt(start, 0); err != nil && !errors.Is(err, io.EOF) { // An extended partition is shorter.
		return "", "", err
	}
	has := func(offset int, magic string) bool { return bytes.HasPrefix(start[offset:], []byte(magic)) }
	switch {
	case has(3, "EXFAT   "):
		return "exfat", "", nil
	case has(82, "FAT32   "), has(54, "FAT1"):
		return "vfat", "", nil
	case has(1080, "\x53\xef"):
		// The stick's own superblock could ask for a kernel panic at the first error.
		return "ext4", "noload,errors=continue", nil
	}
	return "", "", fmt.Errorf("%s %w, because it has no FAT, exFAT or ext4", volume, errNotForUs)
}

func writeProtect(volume string) (undo func(), err error) {
	f, err := os.Open(volume)
	if err != nil {
		return nil, err
	}
	before, err := unix.IoctlGetUint32(int(f.Fd()), unix.BLKROGET)
	if err == nil {
		err = unix.IoctlSetPointerInt(int(f.Fd()), unix.BLKROSET, 1)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() {
		_ = unix.IoctlSetPointerInt(int(f.Fd()), unix.BLKROSET, int(before)) // The stick may have been pulled out.
		f.Close()
	}, nil
}
