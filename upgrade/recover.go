package upgrade

import (
	"context"
	"errors"
	"log/slog"

	"monok8s.io/monok8s/bootenv"
)

// Recover brings the journal in line with the boot state, after a reboot or a
// crash at any point. It reports whether a reboot is due that didn't happen.
func (u Updater) Recover(ctx context.Context) (reboot bool, err error) {
	if Off(u.Boot) != nil {
		return false, nil
	}
	err = u.locked(ctx, func() error {
		attempt, err := u.Attempt()
		if err != nil {
			return err
		}
		// An update also evens out copies that a power cut left different.
		return u.Boot.Disk.State().Update(func(state bootenv.State) (bootenv.State, error) {
			next := reconcile(standing{state: state, attempt: attempt}, u.Boot.Slot, u.BootID)
			reboot = next.reboot && u.hasFallback()
			if next.attempt == attempt {
				return next.state, nil
			}
			slog.Info("upgrade: " + next.attempt.String())
			return next.state, u.journal().Save(next.attempt)
		})
	})
	if errors.Is(err, bootenv.ErrNoState) {
		return false, nil // Settle's to mend.
	}
	return reboot, err
}

// standing is where an upgrade stands.
type standing struct {
	state   bootenv.State
	attempt Attempt
	reboot  bool
}

// reconcile returns what is to be stored: the attempt first, and then the state.
func reconcile(s standing, running bootenv.Slot, bootID string) standing {
	switch {
	case s.state.Trial == running:
		s.reboot = s.state.Reason != bootenv.NoReason
	case s.state.Trial != bootenv.NoSlot && s.attempt.Phase == OnTrial && s.attempt.ArmedInBoot == bootID:
		s.reboot = true
	case s.state.Trial != bootenv.NoSlot:
		s.attempt, s.state = s.attempt.rolledBack(s.state), s.state.Clear()
	case s.attempt.Phase == Staging:
		s.attempt.Phase = Interrupted
	case s.state.Reason == bootenv.ReasonGuessed:
		// Nothing is known until Settle.
	case s.attempt.Slot == running && s.state.Committed == running && (s.attempt.Phase == OnTrial || s.attempt.Phase == Staged):
		s.attempt.Phase, s.attempt.Reason = Committed, ""
	case s.attempt.Phase == OnTrial && s.attempt.Slot != s.state.Committed:
		s.attempt.Phase = Staged // It was never armed.
	}
	return s
}

func (a Attempt) rolledBack(state bootenv.State) Attempt {
	switch {
	case a.Slot == state.Trial && a.Phase == RolledBack:
		return a
	case a.Slot != state.Trial || a.Phase != OnTrial:
		a = Attempt{Slot: state.Trial} // The journal has lost this trial.
	}
	reason := state.Reason.Explain()
	switch {
	case state.Tries > 0:
		// Another reboot would most likely end the same way.
		reason = "U-Boot did not start its trial; it may be unable to write the boot state"
	case a.Reason != "":
		reason += ": " + a.Reason
	}
	a.Phase, a.Reason = RolledBack, reason
	return a
}

// Guessed reports whether the boot script had no valid state to go by.
func (u Updater) Guessed() bool {
	state, err := u.Boot.Disk.State().Read()
	return Off(u.Boot) == nil && (errors.Is(err, bootenv.ErrNoState) || state.Reason == bootenv.ReasonGuessed)
}

// Settle replaces a guess with the running slot, which must have proved to work.
func (u Updater) Settle(ctx context.Context) error {
	err := u.locked(ctx, func() error {
		if !u.Guessed() {
			return nil
		}
		return u.Boot.Disk.State().Write(bootenv.State{Committed: u.Boot.Slot})
	})
	if err == nil {
		_, err = u.Recover(ctx)
	}
	return err
}
