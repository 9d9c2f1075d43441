//go:build linux

package pid1

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/upgrade"
)

const (
	slotMount = "/slot"
	diskTime  = time.Minute
)

// enterSlot mounts the slot that the boot script chose, and executes its ctl as init. It returns only if it fails.
func (m *machine) enterSlot() error {
	s, record := m.screen, new(boot.Record)
	if err := mountAll(s, unmounted(earlyMounts, mountPoints())); err != nil {
		return err
	}
	s.addTerminals()
	m.loadEarlyDrivers(func() { m.startWatchdog(record) })
	state, err := locate(s, record)
	if errors.Is(err, disk.ErrRenamed) {
		return err
	} else if err != nil {
		nameDriverless(s)
		return err
	}
	if lastTryHung(record, state) {
		return giveUp(record, bootenv.ReasonWatchdog, errors.New("the last try hung, and the watchdog ended it"))
	}
	return orGiveUp(record, partTime, func(error) bootenv.Reason { return bootenv.ReasonBadSlot }, func() error {
		err := mountSlot(record)
		if err == nil {
			s.say("%s", banner(record))
			s.warn("waiting for a driver", begin(m.stopDetection).wait(driverTime))
			s.warn("keeping the watchdog", m.watchdog.Load().keepAcrossExec())
			err = switchRoot(s, record)
		}
		return fmt.Errorf("slot %s can't be used: %w", record.Slot, err)
	})
}

// locate finds the boot disk, the running slot, and whether that slot is on trial.
func locate(s *screen, record *boot.Record) (state bootenv.State, err error) {
	raw, err := os.ReadFile("/proc/cmdline")
	if err != nil {
		return state, err
	}
	commandLine := string(raw)
	record.Notes = bootenv.Notes(commandLine)
	if record.Slot, err = chosenSlot(commandLine); err != nil {
		return state, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), diskTime)
	defer cancel()
	if record.Disk, err = disk.Find(ctx, commandLine); err != nil {
		return state, err
	}
	if slices.Contains(record.Notes, bootenv.LastResort) {
		// Otherwise this slot could never be committed, and the other could never be flashed.
		s.warn("taking over from the committed slot", upgrade.Rescuer{Boot: *record}.Rescue(record.Slot.Other()))
	}
	state, err = record.Disk.State().Read()
	s.warn("reading the boot state", err)
	record.Trial = onTrial(record.Slot, state, record.Notes)
	return state, nil
}

func mountSlot(record *boot.Record) error {
	device, manifest, verity, err := record.Disk.OpenSlot(record.Slot)
	if err != nil {
		return err
	}
	record.Manifest, record.Verity = manifest, verity
	if err := (mount{source: device, target: slotMount, kind: "ext4", flags: unix.MS_RDONLY}).apply(); err != nil {
		return err
	}
	// A bad block in PID 1's own program would cause a kernel panic at every boot. If it is found now, the node can
	// switch to the previous release.
	if err := preload(slotMount + paths.Ctl); err != nil && verity && !record.Trial &&
		(upgrade.Rescuer{Boot: *record}).WorthRescuing() {
		return err
	}
	return nil
}

func switchRoot(s *screen, record *boot.Record) error {
	if err := record.WriteFile(paths.BootRecord); err != nil {
		return err
	}
	// Nothing else frees the initramfs. The exec frees this process's own pages.
	s.warn("freeing the initramfs", errors.Join(os.Remove(initramfsInit), os.RemoveAll(paths.EarlyFiles)))
	// The slot may still fail, and writing the boot state needs /dev. So bind all the mounts first, and only then
	// remove the originals.
	for _, m := range earlyMounts {
		if err := (mount{source: m.target, target: slotMount + m.target,
			flags: unix.MS_BIND | unix.MS_REC}).apply(); err != nil {
			return err
		}
	}
	if err := os.Chdir(slotMount); err != nil {
		return err
	}
	for _, m := range earlyMounts {
		s.warn("leaving "+m.target, unix.Unmount(m.target, unix.MNT_DETACH))
	}
	// pivot_root refuses the initramfs, which can't be unmounted.
	if err := errors.Join(unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Chdir("/")); err != nil {
		return fmt.Errorf("switching root: %w", err)
	}
	return fmt.Errorf("running %s: %w", paths.Ctl, unix.Exec(paths.Ctl, slotArgs, os.Environ()))
}
