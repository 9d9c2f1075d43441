package upgrade

import (
	"context"
	"errors"
	"log/slog"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/version"
)

// Recover brings the journal in line with the boot state, after a reboot or a
// crash at any point. It reports whether a reboot is due that didn't happen.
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
			reboot, err = u.restore(attempt)
		}
		if err != nil || reboot {
			return err
		}
		other, _ := u.Boot.Disk.Manifest(u.Boot.Slot.Other()) // The record can do without the other slot's version.
		now := thisBoot{u.BootID, u.Boot.Slot, idOf(u.Boot.Manifest), other.Version, u.Boot.WatchdogReset}
		// An update also evens out copies that a power cut left different.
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
		return false, nil // Settle's to mend.
	}
	return reboot, err
}

// storedState is where an upgrade stands.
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

// reconcile returns what is to be stored: the attempt first, and then the state.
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
			s.state.Memo = "" // The other slot has had its chance.
		}
	case s.attempt.Phase == Staging:
		s.attempt.Phase = Interrupted
	case s.state.Reason == bootenv.ReasonGuessed:
		// Nothing is known until Settle.
	case s.attempt.Slot == running && s.state.Committed == running && (s.attempt.Phase == OnTrial || s.attempt.Phase == Staged):
		s.attempt.Phase, s.attempt.Reason = Committed, ""
	case s.attempt.Phase == OnTrial && s.attempt.Slot != s.state.Committed:
		s.attempt.Phase = Staged // It was never armed.
		if s.attempt.HandedOver {
			s.attempt.Phase = Upgrading // It is past being cancelled.
		}
	}
	return s
}

// afterTrial returns the attempt as the fallback records it.
func (a Attempt) afterTrial(state bootenv.State, now thisBoot) Attempt {
	same := a.Slot == state.Trial && (a.Version == now.otherVersion || now.otherVersion.IsZero())
	switch {
	case same && (a.Phase == RolledBack || a.Phase == Staged && a.RetryReason != ""):
		return a // Only the boot state didn't follow.
	case !same || a.Phase != OnTrial:
		a = Attempt{Slot: state.Trial, Version: now.otherVersion} // The journal doesn't have this trial.
	}
	if state.Reason == bootenv.NoReason && now.watchdogReset {
		state.Reason = bootenv.ReasonWatchdog
	}
	innocent, reason := a.onlyPowerLoss(state), state.Reason.Explain()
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
	if innocent {
		return a.withRetry("the first trial seems to have been cut short by a power loss")
	}
	return a
}
