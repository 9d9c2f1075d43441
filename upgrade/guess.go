package upgrade

import (
	"context"
	"errors"
	"log/slog"

	"monok8s.io/monok8s/bootenv"
)

// Guessed reports whether the boot script guessed the running slot, because it found no valid boot state.
func (u Updater) Guessed() bool {
	state, err := u.Boot.Disk.State().Read()
	return Off(u.Boot) == nil && (errors.Is(err, bootenv.ErrNoState) || isGuess(state) && state.Committed == u.Boot.Slot)
}

func isGuess(state bootenv.State) bool {
	return state.Reason == bootenv.ReasonGuessed || state.Trial != bootenv.NoSlot && parseMemo(state.Memo).restore != ""
}

// committedSlot returns the slot that the attempt left committed, or NoSlot if there has been none.
func (a Attempt) committedSlot() bootenv.Slot {
	if a.Phase == Committed {
		return a.Slot
	}
	return a.Slot.Other()
}

// correctGuess switches to the slot that the journal names, if the boot script guessed the other one. That slot only
// gets a trial, because the script may have skipped it after it failed to boot.
func (u Updater) correctGuess(attempt Attempt) (reboot bool, err error) {
	right := attempt.committedSlot()
	if right == u.Boot.Slot || !u.Guessed() {
		return false, nil
	}
	state, _ := u.Boot.Disk.State().Read() // There may be none.
	release, unreadable := u.Boot.Disk.Manifest(right)
	if unreadable != nil || state.Trial != bootenv.NoSlot {
		return false, nil //nolint:nilerr // The guess stands, and Settle commits it.
	}
	slog.Warn("the boot state was lost, and the journal names the other slot", "guess", u.Boot.Slot)
	state = bootenv.State{Committed: u.Boot.Slot, Memo: memo{restore: idOf(release)}.String()}
	err = u.Boot.Disk.State().Write(state.Arm(right))
	return err == nil, err
}

// Settle commits the running slot if it was guessed. Call it only once the slot has proved to work.
func (u Updater) Settle(ctx context.Context) error {
	settled := false
	err := u.locked(ctx, func() error {
		settled = u.Guessed()
		if !settled {
			return nil
		}
		return u.Boot.Disk.State().Write(bootenv.State{Committed: u.Boot.Slot})
	})
	if err == nil && settled {
		_, err = u.Recover(ctx)
	}
	return err
}
