package upgrade

import (
	"context"
	"log/slog"
	"time"

	"monok8s.io/monok8s/bootenv"
)

// onlyPowerLoss reports whether a trial that is over shows no fault of its
// release: its agent did start, and nothing ever said why a boot ended.
func (a Attempt) onlyPowerLoss(state bootenv.State) bool {
	return a.Booted && a.Reason == "" && state.Reason == bootenv.NoReason && state.Tries == 0
}

// withRetry gives a release one more trial, unless it has had that.
func (a Attempt) withRetry(why string) Attempt {
	if a.FirstTrial {
		a.Phase, a.Reason, a.RetryReason = Staged, "", why
	}
	return a
}

// GrantRetry takes the uptime at which this boot could have passed a trial. If that
// is too late for the terms that a release has just failed, the fault is not
// the release's. Only the first call of a boot counts.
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

// ArmSecondTrial does for an excused upgrade by hand what the cluster's order
// does for any other. It reports whether a reboot is due.
func (u Updater) ArmSecondTrial(ctx context.Context) (reboot bool, err error) {
	attempt, err := u.Attempt()
	if err != nil || !attempt.ByHand || attempt.Phase != Staged || attempt.RetryReason == "" || attempt.Slot == u.Boot.Slot {
		return false, err
	}
	return u.Begin(ctx, Order{Key: attempt.Order, HealthTimeout: attempt.HealthTimeout()}, attempt.GatewayAnswered)
}
