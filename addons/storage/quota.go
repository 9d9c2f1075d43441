//go:build linux

package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are from the kernel's linux/quota.h and linux/fs.h.
const (
	quotaOn, getQuota, setQuota = 0x800002, 0x800007, 0x800008
	projectQuota                = 2
	quotaBlock                  = 1024
	validLimits                 = 1 | 4

	getAttributes, setAttributes = 0x801c581f, 0x401c5820
	inheritProject               = 0x200
)

type diskQuota struct {
	blockLimit, blockSoftLimit, bytes, inodeLimit, inodeSoftLimit, inodes, blockTime, inodeTime uint64
	valid                                                                                       uint32
}

type fileAttributes struct {
	flags, extentSize, extents, project, cowExtentSize uint32
	_                                                  [8]byte
}

// bytesPerInode is that of a disk which mke2fs has formatted. Without a limit of its own, a volume could take all inodes.
const bytesPerInode, minInodes = 16 << 10, 4096

// Limit gives a folder a project quota, whose number is that of the folder's inode. A size of 0 removes the limit. The
// error is errors.ErrUnsupported if the kernel or the file system has no project quotas.
func Limit(dir string, size int64) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	var stat unix.Stat_t
	if err := cmp.Or(enforce(folder), unix.Fstat(int(folder.Fd()), &stat)); err != nil {
		return err
	}
	project, have := uint32(stat.Ino), diskQuota{}
	if err := quotactl(folder, getQuota, project, &have); err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("reading its quota: %w", err)
	}
	want := diskQuota{valid: validLimits}
	if size > 0 {
		want.inodeLimit = uint64(max(size/bytesPerInode, minInodes))
		var around unix.Statfs_t
		if err := unix.Statfs(filepath.Dir(dir), &around); err != nil {
			return err
		}
		room := roomFor(int64(have.bytes), int64(around.Bavail)*around.Bsize, int64(around.Blocks)*around.Bsize)
		want.blockLimit = uint64(min(size, room)-1)/quotaBlock + 1
		own, err := attributesOf(folder)
		// The limit is set last, so that a power cut makes this run again.
		if err == nil && (own.project != project || have.blockLimit == 0) {
			err = putInProject(dir, project)
		}
		if err != nil {
			return fmt.Errorf("putting its files under a quota: %w", err)
		}
	}
	if have.blockLimit == want.blockLimit && have.inodeLimit == want.inodeLimit {
		return nil
	}
	if err := quotactl(folder, setQuota, project, &want); err != nil {
		return fmt.Errorf("setting its quota: %w", err)
	}
	return nil
}

// roomFor returns the most that a folder may hold, whatever its claim says, so that it can't fill its disk. It leaves
// somewhat more free than the 5% at which the kubelet evicts pods. The result moves in steps, to spare the flash.
func roomFor(used, available, diskSize int64) int64 {
	step := diskSize / 200
	return max(used+available-diskSize/100*7, step) / step * step
}

// CanLimit reports whether Limit works for the folders in dir.
func CanLimit(dir string) bool {
	folder, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer folder.Close()
	return enforce(folder) == nil
}

// enforce turns the limits on, for a file system that was mounted without them.
func enforce(folder *os.File) error {
	if err := quotactl(folder, quotaOn, 0, nil); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	return nil
}

func quotactl(on *os.File, command, project uint32, quota *diskQuota) error {
	_, _, errno := unix.Syscall6(unix.SYS_QUOTACTL_FD, on.Fd(), uintptr(command<<8|projectQuota), uintptr(project),
		uintptr(unsafe.Pointer(quota)), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

func attributesOf(file *os.File) (a fileAttributes, err error) {
	err = attributeCall(file, getAttributes, &a)
	return a, err
}

func attributeCall(file *os.File, request uintptr, a *fileAttributes) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(unsafe.Pointer(a))); errno != 0 {
		return errno
	}
	return nil
}

// putInProject is for a new folder, or one from before its file system had quotas. A pod may be changing its files.
func putInProject(dir string, project uint32) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			err = setProject(root, name, project, entry.IsDir())
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func setProject(root *os.Root, name string, project uint32, isDir bool) error {
	file, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	a, err := attributesOf(file)
	if err != nil {
		return err
	}
	if a.project = project; isDir {
		a.flags |= inheritProject
	}
	return attributeCall(file, setAttributes, &a)
}
