package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/retry"
)

// Begin starts the upgrade to the release that was staged for order. If the Kubernetes version stays the same, it arms
// the trial and reports that a reboot is due. Otherwise MoveControlPlane comes next. From here on, the upgrade needs
// neither its order nor the API.
func (u Updater) Begin(ctx context.Context, order Order, gatewayAnswers bool) (reboot bool, err error) {
	err = u.withStaged(ctx, order, gatewayAnswers, func(attempt Attempt) error {
		if !u.NeedsHandOver(attempt) {
			reboot = true
			return u.arm(attempt)
		}
		attempt.Phase, attempt.Prepared, attempt.HandOvers, attempt.HandedOver = Upgrading, false, 0, false
		return u.journal().Save(attempt)
	})
	return reboot && err == nil, err
}

// Queue marks a staged manual upgrade as waiting for a turn. The upgrade agent begins it once the node has one.
func (u Updater) Queue(ctx context.Context, order Order) error {
	return u.withStaged(ctx, order, false, func(attempt Attempt) error {
		attempt.Queued = true
		return u.journal().Save(attempt)
	})
}

// withStaged takes the slot lock, and calls next with the order's attempt and the settings of its trial.
func (u Updater) withStaged(ctx context.Context, order Order, gatewayAnswers bool, next func(Attempt) error) error {
	return u.locked(ctx, func() error {
		attempt, err := u.Attempt()
		if err != nil {
			return err
		}
		if attempt.Order != order.Key || attempt.Slot == u.Boot.Slot ||
			(attempt.Phase != Staged && attempt.Phase != OnTrial) {
			return fmt.Errorf("the inactive slot no longer holds this release: %s", attempt)
		}
		attempt.HealthSeconds, attempt.GatewayAnswered = int64(order.HealthTimeout.Seconds()), gatewayAnswers
		if attempt.Queued {
			attempt.Queued, attempt.Reason = false, ""
		}
		return next(attempt)
	})
}

// arm puts the slot on trial. It writes the journal first, so that a trial always finds its settings.
func (u Updater) arm(attempt Attempt) error {
	attempt.Phase, attempt.ArmedInBoot, attempt.Booted, attempt.Reason = OnTrial, u.BootID, false, ""
	attempt.FirstTrial, attempt.LostSource = attempt.RetryReason == "", false
	if err := u.journal().Save(attempt); err != nil {
		return err
	}
	return u.Boot.Disk.State().Update(func(state bootenv.State) (bootenv.State, error) {
		state.Memo = memo{previous: parseMemo(state.Memo).previous}.String()
		return state.Arm(attempt.Slot), nil
	})
}

// Proof is the health check that a slot on trial must pass.
type Proof struct {
	// Healthy returns nil if the node is healthy now. An error that is retry.Permanent ends the trial at once.
	Healthy func(ctx context.Context, gatewayAnsweredBefore bool) error
	// For is how long the node must stay healthy without a break. Every is the time between checks.
	For, Every time.Duration
	// Uptime is the trial's clock. Unlike the date it never jumps, and a
	// restarted agent can't set it back.
	Uptime func() time.Duration
}

// ErrTrialFailed means that the trial has been ended, and the node must reboot.
var ErrTrialFailed = errors.New("the trial failed")

// ErrLostSource is in the error of a health check that fails only for the update server.
var ErrLostSource = errors.New("it can't reach its update server, and the old release could")

// Deadline returns the uptime by which a trial must be committed, or a guessed slot settled. It returns false if this
// boot is neither, or if there is no slot to fall back to.
func (u Updater) Deadline() (time.Duration, bool) {
	if u.Guessed() {
		_, err := u.Boot.Disk.Manifest(u.Boot.Slot.Other())
		return DefaultHealthTimeout, err == nil
	}
	return u.trialAttempt().HealthTimeout(), u.MayFallBack()
}

// MayFallBack reports whether this boot is a trial with a slot to go back to.
func (u Updater) MayFallBack() bool {
	state, _ := u.Boot.Disk.State().Read() // Without a state, assume that the fallback works.
	return u.Trial() && hasFallback(u.Boot, state)
}

// trialAttempt returns the attempt that put the running slot on trial, or the zero Attempt.
func (u Updater) trialAttempt() Attempt {
	attempt, err := u.Attempt()
	if err != nil {
		slog.Warn("the journal can't be read, so the trial uses the default settings", "cause", err)
	}
	if attempt.Phase != OnTrial || attempt.Slot != u.Boot.Slot {
		return Attempt{}
	}
	return attempt
}

// Verify commits the running slot once proof holds, or ends the trial at its deadline.
func (u Updater) Verify(ctx context.Context, proof Proof) error {
	trial := ctx
	deadline, limited := u.Deadline()
	if limited {
		var cancel context.CancelFunc
		trial, cancel = context.WithTimeout(ctx, deadline-proof.Uptime())
		defer cancel()
	}
	fault := proof.Await(trial, u.trialAttempt().GatewayAnswered)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case fault == nil:
		return u.commit(ctx)
	case retry.IsPermanent(fault):
		return u.Fail(ctx, bootenv.ReasonUnhealthy, fault)
	}
	return u.Fail(ctx, bootenv.ReasonUnhealthy, fmt.Errorf("after %s, %w", deadline, fault))
}

// Await returns nil once the health check has passed, or its last error when ctx ends.
func (p Proof) Await(ctx context.Context, gatewayAnswered bool) error {
	fault := errors.New("no health check had finished")
	var since time.Duration
	for healthy := false; ; {
		err := p.Healthy(ctx, gatewayAnswered)
		if ctx.Err() != nil {
			return fault
		}
		if retry.IsPermanent(err) {
			return err
		}
		if err == nil && !healthy {
			since = p.Uptime()
			fault = fmt.Errorf("it had not been healthy for %s; before that, %w", p.For, fault)
		}
		healthy = err == nil
		if !healthy {
			fault = err
		} else if p.Uptime()-since >= p.For {
			return nil
		}
		if retry.Sleep(ctx, p.Every) != nil {
			return fault
		}
	}
}

// commit commits the running slot. It writes the boot state first, because that decides the outcome. Recover then
// updates the journal, also after a crash in between.
func (u Updater) commit(ctx context.Context) error {
	err := u.locked(ctx, func() error {
		return u.Boot.Disk.State().Update(func(state bootenv.State) (bootenv.State, error) {
			if state.Trial != u.Boot.Slot {
				return state, nil
			}
			// A trial that has been failed stays failed, even if the node became healthy just afterwards.
			if state.Reason != bootenv.NoReason && hasFallback(u.Boot, state) {
				return state, fmt.Errorf("%w: %s", ErrTrialFailed, state.Reason.Explain())
			}
			var next memo
			old, err := u.Boot.Disk.Manifest(state.Committed)
			if err == nil && hasFallback(u.Boot, state) && !isGuess(state) {
				next.previous = idOf(old)
			}
			state.Memo = next.String()
			return state.Commit(), nil
		})
	})
	if err == nil {
		_, err = u.Recover(ctx)
	}
	return err
}

// Fail ends the running slot's trial, and returns ErrTrialFailed with the cause.
// The fallback will clear the trial, once it has recorded why. It returns nil if
// the slot was committed first.
func (u Updater) Fail(ctx context.Context, reason bootenv.Reason, cause error) error {
	// A hung agent may hold the lock, so the boot state is written without it.
	journalErr := u.locked(ctx, func() error {
		attempt := u.trialAttempt()
		if attempt.Phase != OnTrial || attempt.Reason != "" {
			return nil
		}
		attempt.Reason, attempt.LostSource = ReasonOf(cause), errors.Is(cause, ErrLostSource)
		return u.journal().Save(attempt)
	})
	committed := false
	err := u.Boot.Disk.State().Update(func(state bootenv.State) (bootenv.State, error) {
		committed = state.Trial != u.Boot.Slot
		if committed {
			return state, nil
		}
		return state.Fail(cmp.Or(state.Reason, reason)), nil
	})
	if committed {
		return nil
	}
	// Even if both writes failed, the trial ends, because each reboot uses up a try.
	return errors.Join(fmt.Errorf("%w: %w", ErrTrialFailed, cause), journalErr, err)
}

// IsCommitted reports whether the running slot is the committed one. It is false on trial, for a guessed slot, and if
// the boot script chose this slot because the other one doesn't boot.
func (u Updater) IsCommitted() (bool, error) {
	if u.Boot.Slot == bootenv.NoSlot {
		return true, nil
	}
	state, err := u.Boot.Disk.State().Read()
	if errors.Is(err, bootenv.ErrNoState) && Off(u.Boot) != nil {
		return true, nil // No upgrade has been possible, and nothing will repair the state.
	}
	return state.Committed == u.Boot.Slot && !isGuess(state), err
}
