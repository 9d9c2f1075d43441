package upgrade

import (
	"context"
	"errors"
	"log/slog"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/version"
)

// Recover makes the journal agree with the boot state, after a reboot or a crash at any point. It reports whether a
// reboot was due and has not happened yet.
func (u Updater) Recover(ctx context.Context) (reboot bool, err error) {
	if Off(u.Boot) != nil {
		return false, nil
	}
	err = u.locked(ctx, func() error {
		if err := u.journal().Reserve(); err != nil {
			slog.Warn("the upgrade journal has no space yet", "cause", err)
		}
		attempt, err := u.Attempt()
		if err == nil {
			reboot, err = u.correctGuess(attempt)
		}
		if err != nil || reboot {
			return err
		}
		other, _ := u.Boot.Disk.Manifest(u.Boot.Slot.Other()) // The record can do without the other slot's version.
		now := thisBoot{u.BootID, u.Boot.Slot, idOf(u.Boot.Manifest), other.Version, u.Boot.WatchdogReset}
		// Update also repairs copies that differ after a power cut.
		return u.Boot.Disk.State().Update(func(state bootenv.State) (bootenv.State, error) {
			next := reconcile(storedState{state: state, attempt: attempt}, now)
			reboot = next.reboot && hasFallback(u.Boot, state)
			if next.attempt == attempt {
				return next.state, nil
			}
			slog.Info("upgrade: " + next.attempt.String())
			return next.state, u.journal().Save(next.attempt)
		})
	})
	if errors.Is(err, bootenv.ErrNoState) {
		return false, nil // Settle writes a new one.
	}
	return reboot, err
}

// storedState is what the disk records about an upgrade, and whether a reboot is due.
type storedState struct {
	state   bootenv.State
	attempt Attempt
	reboot  bool
}

// thisBoot is what reconcile needs to know of the running system.
type thisBoot struct {
	id            string
	slot          bootenv.Slot
	release       releaseID
	otherVersion  version.Version
	watchdogReset bool
}

// reconcile returns the state to store. The caller must save the attempt first, and then the boot state.
func reconcile(s storedState, now thisBoot) storedState {
	running := now.slot
	switch {
	case s.state.Trial == running && parseMemo(s.state.Memo).rescue == now.release:
		s.attempt = damaged(running.Other(), now.otherVersion)
	case s.state.Trial == running:
		s.reboot = s.state.Reason != bootenv.NoReason
		s.attempt.Booted = s.attempt.Booted || s.attempt.Phase == OnTrial && s.attempt.Slot == running
	case s.state.Trial != bootenv.NoSlot && s.attempt.Phase == OnTrial && s.attempt.ArmedInBoot == now.id:
		s.reboot = true
	case s.state.Trial != bootenv.NoSlot:
		s.attempt, s.state = s.attempt.afterTrial(s.state, now), s.state.Clear()
		if m := parseMemo(s.state.Memo); m.restore != "" {
			s.state.Memo, s.state.Reason = "", bootenv.ReasonGuessed
		} else if m.rescue != "" {
			s.state.Memo = "" // The rescue has failed, and is not tried again.
		}
	case s.attempt.Phase == Staging:
		s.attempt.Phase = Interrupted
	case s.state.Reason == bootenv.ReasonGuessed:
		// The outcome is unknown until Settle has run.
	case s.attempt.Slot == running && s.state.Committed == running &&
		(s.attempt.Phase == OnTrial || s.attempt.Phase == Staged):
		s.attempt.Phase, s.attempt.Reason = Committed, ""
	case s.attempt.Phase == OnTrial && s.attempt.Slot != s.state.Committed:
		s.attempt.Phase = Staged // It was never armed.
		if s.attempt.HandedOver {
			s.attempt.Phase = Upgrading // It can no longer be cancelled.
		}
	}
	return s
}

// afterTrial returns the attempt as the committed slot records it after a fallback.
func (a Attempt) afterTrial(state bootenv.State, now thisBoot) Attempt {
	same := a.Slot == state.Trial && (a.Version == now.otherVersion || now.otherVersion.IsZero())
	switch {
	case same && (a.Phase == RolledBack || a.Phase == Staged && a.RetryReason != ""):
		return a // The journal is up to date; only the boot state is behind.
	case !same || a.Phase != OnTrial:
		a = Attempt{Slot: state.Trial, Version: now.otherVersion} // The journal doesn't have this trial.
	}
	if state.Reason == bootenv.NoReason && now.watchdogReset {
		state.Reason = bootenv.ReasonWatchdog
	}
	powerLoss, reason := a.onlyPowerLoss(state), state.Reason.Explain()
	switch {
	case state.Tries > 0:
		// Another reboot would most likely end the same way.
		reason = "U-Boot did not start its trial; it may be unable to write the boot state"
	case a.Reason != "":
		reason += ": " + a.Reason
	}
	a.Phase, a.Reason = RolledBack, reason
	if state.Reason == bootenv.ReasonUnhealthy {
		a.FellBackInBoot = now.id
	}
	if powerLoss {
		return a.withRetry("the first trial seems to have been cut short by a power loss")
	}
	return a
}
