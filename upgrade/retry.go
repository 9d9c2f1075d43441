package upgrade

import (
	"context"
	"log/slog"
	"time"

	"monok8s.io/monok8s/bootenv"
)

// onlyPowerLoss reports whether a failed trial looks like a power loss: its agent started, and nothing recorded why
// any of its boots ended.
func (a Attempt) onlyPowerLoss(state bootenv.State) bool {
	return a.Booted && a.Reason == "" && state.Reason == bootenv.NoReason && state.Tries == 0
}

// withRetry gives a release a second trial, unless it has had one already.
func (a Attempt) withRetry(why string) Attempt {
	if a.FirstTrial {
		a.Phase, a.Reason, a.RetryReason = Staged, "", why
	}
	return a
}

// GrantRetry gives a release that timed out a second trial, if the old release would have timed out too. passedAt is
// the uptime at which this boot would have passed a trial. Only the first call in a boot has an effect.
func (u Updater) GrantRetry(ctx context.Context, passedAt time.Duration) error {
	if attempt, err := u.Attempt(); err != nil || attempt.FellBackInBoot != u.BootID {
		return err
	}
	return u.locked(ctx, func() error {
		attempt, err := u.Attempt()
		if err != nil || attempt.FellBackInBoot != u.BootID {
			return err
		}
		attempt.FellBackInBoot = ""
		if passedAt > attempt.HealthTimeout() {
			attempt = attempt.withRetry("the old release could not reach the API in time either")
			slog.Info("upgrade: " + attempt.String())
		}
		return u.journal().Save(attempt)
	})
}

// ArmSecondTrial starts the second trial of a manual upgrade. For other upgrades, the upgrade agent does that. It
// reports whether a reboot is due.
func (u Updater) ArmSecondTrial(ctx context.Context) (reboot bool, err error) {
	attempt, err := u.Attempt()
	if err != nil || !attempt.ByHand || attempt.Phase != Staged || attempt.RetryReason == "" ||
		attempt.Slot == u.Boot.Slot {
		return false, err
	}
	return u.Begin(ctx, Order{Key: attempt.Order, HealthTimeout: attempt.HealthTimeout()}, attempt.GatewayAnswered)
}
