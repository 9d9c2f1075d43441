package disk

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/sysfs"
)

// sysFolder returns a block device's folder in sysfs, and "" for anything else.
func sysFolder(f *os.File) string {
	var stat unix.Stat_t
	if unix.Fstat(int(f.Fd()), &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFBLK {
		return ""
	}
	return fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(stat.Rdev), unix.Minor(stat.Rdev))
}

// partitionDevices returns the nodes of a disk's partitions by their offsets.
func partitionDevices(f *os.File) map[int64]string {
	folder := sysFolder(f)
	if folder == "" {
		return nil
	}
	devices := map[int64]string{}
	starts, _ := filepath.Glob(folder + "/*/start") // Only a malformed pattern fails.
	for _, start := range starts {
		node := deviceNode(filepath.Base(filepath.Dir(start)))
		if _, err := os.Stat(node); err == nil {
			devices[sysfs.Number(start)*sectorSize] = node
		}
	}
	return devices
}

// claimDevice opens a whole disk that nothing uses, and keeps it from being mounted.
// The kernel refuses the claim while any partition is mounted, swapped to, or
// held by the device mapper or RAID.
func claimDevice(path string) (*os.File, int64, error) {
	f, size, err := openSized(path, os.O_RDWR|unix.O_EXCL)
	if errors.Is(err, unix.EBUSY) {
		return nil, 0, fmt.Errorf("%s is mounted or otherwise in use; "+
			"unmount its partitions, and stop any swap, RAID or LVM on them", path)
	} else if err != nil {
		return nil, 0, err
	}
	if err := checkDevice(f); err != nil {
		f.Close()
		return nil, 0, err
	}
	return f, size, nil
}

func checkDevice(f *os.File) error {
	path, folder := f.Name(), sysFolder(f)
	// Without sysfs, a partition could be mistaken for a disk, and get a table that nothing reads.
	if _, err := os.Stat(folder); err != nil {
		return fmt.Errorf("can't tell whether %s is a whole disk; run: mount -t sysfs sys /sys", path)
	}
	sector, err := unix.IoctlGetInt(int(f.Fd()), unix.BLKSSZGET)
	switch {
	case err != nil:
		return fmt.Errorf("%s: ask for its sector size: %w", path, err)
	case sector != sectorSize:
		return fmt.Errorf("%s has sectors of %d bytes, and the boot script needs %d", path, sector, sectorSize)
	case sysfs.Number(folder+"/partition") != 0:
		return fmt.Errorf("%s is a partition; name the whole disk", path)
	case sysfs.Number(folder+"/ro") != 0:
		return fmt.Errorf("%s is read-only", path)
	}
	// O_EXCL doesn't detect a loop device that is backed by the disk.
	return checkNoLoop(append(slices.Collect(maps.Values(partitionDevices(f))), path)...)
}

// checkFileIdle refuses an image file that backs a loop device, or that QEMU has locked.
func checkFileIdle(f *os.File) error {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK {
		return fmt.Errorf("%s is in use; stop the virtual machine or program that has it open", f.Name())
	}
	return checkNoLoop(f.Name())
}

func checkNoLoop(paths ...string) error {
	loops, _ := filepath.Glob("/sys/block/loop*/loop/backing_file") // Only a malformed pattern fails.
	for _, loop := range loops {
		name, _ := os.ReadFile(loop) // A loop device that has just been detached has no backing file.
		for _, path := range paths {
			if image.SameFile(strings.TrimSuffix(string(name), "\n"), path) {
				return fmt.Errorf("%s is in use as %s; unmount and detach that first",
					path, deviceNode(strings.Split(loop, "/")[3]))
			}
		}
	}
	return nil
}

// dropCache makes the next read of what has been flushed come from the device.
func dropCache(f *os.File) error { return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) }

// rereadTable asks the kernel to read a device's new partition table. It ignores a refusal, which some loop devices
// give, because the disk is complete either way.
func rereadTable(f *os.File) { _ = unix.IoctlSetInt(int(f.Fd()), unix.BLKRRPART, 0) }

// ChangePartition adds, resizes or deletes one partition in the kernel. That works while others are mounted.
func ChangePartition(f *os.File, operation int32, p Partition) error {
	partition := unix.BlkpgPartition{Start: p.Offset, Length: p.Size, Pno: int32(p.Number)}
	arg := unix.BlkpgIoctlArg{
		Op: operation, Datalen: int32(unsafe.Sizeof(partition)), Data: (*byte)(unsafe.Pointer(&partition)),
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), unix.BLKPG, uintptr(unsafe.Pointer(&arg))); errno != 0 {
		return fmt.Errorf("tell the kernel of partition %d: %w", p.Number, errno)
	}
	return nil
}
