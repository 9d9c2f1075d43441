package upgrade

import (
	"context"
	"errors"
	"log/slog"

	"monok8s.io/monok8s/bootenv"
)

// Guessed reports whether the running slot is the committed one only because
// the boot script had no valid state to go by.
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

// restore leaves a wrong guess for the slot that the journal names. That one gets
// only a trial, as the script may have passed it over for not booting.
func (u Updater) restore(attempt Attempt) (reboot bool, err error) {
	right := attempt.committedSlot()
	if right == u.Boot.Slot || !u.Guessed() {
		return false, nil
	}
	state, _ := u.Boot.Disk.State().Read() // There may be none.
	release, unreadable := u.Boot.Disk.Manifest(right)
	if unreadable != nil || state.Trial != bootenv.NoSlot {
		return false, nil //nolint:nilerr // Then the guess is as good as any, and it is for Settle.
	}
	slog.Warn("the boot state was lost, and the journal names the other slot", "guess", u.Boot.Slot)
	state = bootenv.State{Committed: u.Boot.Slot, Memo: memo{restore: idOf(release)}.String()}
	err = u.Boot.Disk.State().Write(state.Arm(right))
	return err == nil, err
}

// Settle replaces a guess with the running slot, which must have proved to work.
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
