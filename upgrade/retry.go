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
// the uptime at which this boot would have passed a trial. It does so too if the trial lost its update server, and
// reachesSource says that the old release has lost it as well. Only the first call in a boot has an effect.
func (u Updater) GrantRetry(ctx context.Context, passedAt time.Duration, reachesSource func() bool) error {
	attempt, err := u.Attempt()
	if err != nil || attempt.FellBackInBoot != u.BootID {
		return err
	}
	why := ""
	if passedAt > attempt.HealthTimeout() {
		why = "the old release could not reach the API in time either"
	} else if attempt.LostSource && !reachesSource() {
		why = "the old release could not reach the update server either"
	}
	return u.locked(ctx, func() error {
		attempt, err := u.Attempt()
		if err != nil || attempt.FellBackInBoot != u.BootID {
			return err
		}
		attempt.FellBackInBoot = ""
		if why != "" {
			attempt = attempt.withRetry(why)
			slog.Info("upgrade: " + attempt.String())
		}
		return u.journal().Save(attempt)
	})
}

// ArmSecondTrial starts the second trial of a manual upgrade. For other upgrades, the upgrade agent does that. It
// reports whether a reboot is due.
func (u Updater) ArmSecondTrial(ctx context.Context) (reboot bool, err error) {
	attempt, err := u.Attempt()
	if err != nil || !attempt.AwaitsSecondTrial() || attempt.Slot == u.Boot.Slot {
		return false, err
	}
	return u.Begin(ctx, Order{Key: attempt.Order, HealthTimeout: attempt.HealthTimeout()}, attempt.GatewayAnswered)
}
