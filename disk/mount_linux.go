package disk

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/bootenv"
)

// MountSlot verifies the whole of a slot that isn't running, and mounts it read-only. The mount is detached and lasts
// only while the returned file is open, so a crash can't leave the slot busy. Other processes reach it through the
// file's name.
func (l Layout) MountSlot(slot bootenv.Slot) (*os.File, error) {
	m, err := l.Manifest(slot)
	if err != nil {
		return nil, err
	}
	p := l.Slot(slot)
	if err := l.view(p, func(r *io.SectionReader) error { return verify(r, *m.Verity) }); err != nil {
		return nil, fmt.Errorf("slot %s: %w", slot, err)
	}
	system, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("mounting slot %s: %w", slot, err)
	}
	defer unix.Close(system)
	mount := -1
	err = errors.Join(
		unix.FsconfigSetString(system, "source", p.Device),
		unix.FsconfigSetFlag(system, "ro"),
		unix.FsconfigCreate(system),
	)
	if err == nil {
		mount, err = unix.Fsmount(system, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY)
	}
	if err != nil {
		return nil, fmt.Errorf("mounting slot %s: %w", slot, err)
	}
	return os.NewFile(uintptr(mount), fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), mount)), nil
}
