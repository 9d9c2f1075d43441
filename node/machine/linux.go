//go:build linux

package machine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/netcfg/clock"
	"monok8s.io/monok8s/status/hardware"
)

// Linux is the machine's own kernel, disks and clock.
type Linux struct{}

// Modprobe runs the program of that name.
func (Linux) Modprobe(ctx context.Context, args ...string) error {
	_, err := command.Run(ctx, "modprobe", args...)
	return err
}

// Mount mounts a file system, with no options of its own.
func (Linux) Mount(source, target, fsType string, flags uintptr) error {
	return unix.Mount(source, target, fsType, flags, "")
}

// Unmount detaches a mount. A pod that uses it keeps it until the pod stops.
func (Linux) Unmount(target string) error { return unix.Unmount(target, unix.MNT_DETACH) }

// PrepareDisk finds an extra disk, formats it if it is blank, and returns its device.
func (Linux) PrepareDisk(ctx context.Context, extra disk.Extra, system disk.Layout) (string, error) {
	return extra.Prepare(ctx, system)
}

// DiskIsGone reports whether the disk that is mounted on a folder has left the machine.
func (Linux) DiskIsGone(mountPoint string) bool { return disk.IsGone(mountPoint) }

// AskTime asks NTP servers for the time.
func (Linux) AskTime(ctx context.Context, servers []string, notBefore time.Time) (clock.Reading, error) {
	return clock.Ask(ctx, servers, notBefore)
}

// CorrectClock adds an offset to the system's clock, and reports whether the clock jumped.
func (Linux) CorrectClock(offset time.Duration) (bool, error) { return clock.Correct(offset) }

// WriteRTC copies the system's clock to the hardware clock, if there is one.
func (Linux) WriteRTC() error { return clock.WriteRTC() }

// Allocate makes a folder that takes room and inodes on the disk, without writing any data.
func (Linux) Allocate(dir string, size int64, inodes int) error {
	// The folder gets its name last, so that one with a name has all of its room.
	unfinished := dir + ".new"
	if err := os.MkdirAll(unfinished, 0o700); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(unfinished, "room"))
	if err == nil {
		err = errors.Join(unix.Fallocate(int(file.Fd()), 0, 0, size), file.Close())
	}
	for i := 0; i < inodes && err == nil; i++ {
		err = os.WriteFile(filepath.Join(unfinished, strconv.Itoa(i)), nil, 0o600)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(unfinished))
	}
	return os.Rename(unfinished, dir)
}

// Space returns the room on the file system of a folder.
func (Linux) Space(dir string) (hardware.Space, error) { return hardware.SpaceOf(dir) }
