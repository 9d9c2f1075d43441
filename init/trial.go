//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/upgrade"
)

func chosenSlot(commandLine string) (bootenv.Slot, error) {
	slot := bootenv.Slot(bootenv.KernelArg(commandLine, "monok8s.slot"))
	if slot != bootenv.A && slot != bootenv.B {
		return bootenv.NoSlot, errors.New("the kernel's command line has no monok8s.slot=A or B; " +
			"boot through boot.scr on the boot partition")
	}
	return slot, nil
}

// onTrial reports whether a slot is on trial. It ignores the tries, which are zero during the last one.
func onTrial(slot bootenv.Slot, state bootenv.State, notes []bootenv.Note) bool {
	return state.Trial == slot && state.Committed != slot && !slices.ContainsFunc(notes, bootenv.Note.UpgradesOff)
}

func banner(record *boot.Record) string {
	text := fmt.Sprintf("monok8s %s on slot %s", record.Manifest.Version, record.Slot)
	if record.Trial {
		text += " (on trial)"
	}
	return text
}

// lastTryHung reports whether the watchdog ended an earlier try of this trial. A hang before the trial doesn't count.
func lastTryHung(record *boot.Record, state bootenv.State) bool {
	return record.Trial && record.WatchdogReset && state.Tries < bootenv.Tries-1 &&
		!slices.Contains(record.Notes, bootenv.LastResort)
}

// reasonFor returns the reason to record for a failed set-up.
func reasonFor(err error, slot bootenv.Slot) bootenv.Reason {
	switch {
	case disk.Damaged(slot):
		return bootenv.ReasonBadSlot
	case errors.Is(err, errNoData):
		return bootenv.ReasonNoData
	}
	return bootenv.ReasonSetUp
}

// orGiveUp runs a part of the boot, and calls giveUp if it fails or exceeds its limit.
func orGiveUp(record *boot.Record, limit time.Duration, reason func(error) bootenv.Reason, part func() error) error {
	atStart := *record // A part that hangs still owns the record.
	err := begin(part).wait(limit)
	if err == nil {
		return nil
	}
	// Limit this too, because it may be the disk that hangs.
	return begin(func() error { return giveUp(&atStart, reason(err), err) }).wait(verdictTime)
}

// giveUp returns the error that ends this boot. It first makes the other slot boot next, if this slot is on trial, or
// if it is damaged and the previous release is still there.
func giveUp(record *boot.Record, reason bootenv.Reason, cause error) error {
	other := record.Slot.Other()
	if !record.Trial {
		if reason != bootenv.ReasonBadSlot {
			return cause
		}
		if err := (upgrade.Rescuer{Boot: *record}).Rescue(record.Slot); err != nil {
			return fmt.Errorf("%w; %w", cause, err)
		}
		return fmt.Errorf("%w; trying the previous release, in slot %s", cause, other)
	}
	err := record.Disk.State().Update(func(state bootenv.State) (bootenv.State, error) {
		return state.Fail(reason), nil
	})
	if err != nil {
		return fmt.Errorf("%w; the boot state can't be written (%w), so the slot uses its remaining tries", cause, err)
	}
	return fmt.Errorf("%w; %w, going back to slot %s", cause, upgrade.ErrTrialFailed, other)
}
