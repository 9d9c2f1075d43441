// Package hardware reads what the kernel knows about the machine: its load, memory, disks and temperatures.
package hardware

import (
	"fmt"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/status"
)

// The node warns while less than warnPercent of the data partition's space or inodes is free. kubeadm's input has the
// kubelet evict pods below evictPercent.
const warnPercent, evictPercent = 15, 5

// AdviceBrokenDisk is for a data partition that can't be written.
const AdviceBrokenDisk = "reboot, which checks it; if that doesn't help, the disk is worn out, or `ctl reset` erases it"

// Space is the room on a file system. Free is what a user other than root may take.
type Space struct {
	Size, Free         int64
	Inodes, FreeInodes int64
	ReadOnly           bool
}

// SpaceOf returns the room on the file system of a folder.
func SpaceOf(dir string) (Space, error) {
	const readOnly = 1 // ST_RDONLY on Linux, and MNT_RDONLY on macOS
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return Space{}, fmt.Errorf("%s: %w", dir, err)
	}
	block := uint64(stat.Bsize)
	return Space{
		Size: int64(stat.Blocks * block), Free: int64(stat.Bavail * block),
		Inodes: int64(stat.Files), FreeInodes: int64(stat.Ffree), ReadOnly: stat.Flags&readOnly != 0,
	}, nil
}

func (s Space) String() string {
	return fmt.Sprintf("%s of %s free", text.Bytes(s.Free), text.Bytes(s.Size))
}

func (s Space) spaceBelow(percent int64) bool  { return 100*s.Free < percent*s.Size }
func (s Space) inodesBelow(percent int64) bool { return 100*s.FreeInodes < percent*s.Inodes }

// Short reports whether space or inodes are so short that the node warns.
func (s Space) Short() bool { return s.spaceBelow(warnPercent) || s.inodesBelow(warnPercent) }

// ShortOfInodes reports whether Fault speaks of the number of files, and not of their size.
func (s Space) ShortOfInodes() bool {
	return s.inodesBelow(evictPercent) && !s.spaceBelow(evictPercent) || s.inodesBelow(warnPercent) && !s.spaceBelow(warnPercent)
}

// Fault returns what is wrong with a data partition that has this room. largest names what takes the most.
func (s Space) Fault(largest string) (fault status.Fault, found bool) {
	fault = status.Fault{
		Area: status.AreaDisk,
		Advice: "find what you don't need with `ctl data usage`, and delete it with `ctl data delete`; " +
			"spec.disks adds another disk",
	}
	const is = "the data partition is "
	switch {
	case s.ReadOnly:
		fault.Detail, fault.Advice = is+"read-only after an error; see `ctl logs kernel`", AdviceBrokenDisk
	case s.spaceBelow(evictPercent):
		fault.Detail = fmt.Sprintf(is+"full, with %s, so pods are evicted; the largest are %s", s, largest)
	case s.inodesBelow(evictPercent):
		fault.Detail = fmt.Sprintf(is+"full of files, with room for %d more, so pods are evicted; the largest are %s",
			s.FreeInodes, largest)
	case s.spaceBelow(warnPercent):
		fault.Detail = fmt.Sprintf(is+"filling, with %s, and pods are evicted below %d%%; the largest are %s",
			s, evictPercent, largest)
		fault.Warning = true
	case s.inodesBelow(warnPercent):
		fault.Detail = fmt.Sprintf(is+"filling with files, and has room for %d more; the largest are %s",
			s.FreeInodes, largest)
		fault.Warning = true
	}
	return fault, fault.Detail != ""
}
