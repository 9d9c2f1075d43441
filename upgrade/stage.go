package upgrade

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/version"
)

// Order asks for one release.
type Order struct {
	// Key tells this order from every other, across reboots.
	Key string
	// ByHand means that no object in the cluster stands behind the order.
	ByHand bool
	// Source is a file or a URL.
	Source                  string
	Checksum, IndexChecksum string
	// Version, unless zero, is what the release must be.
	Version version.Version
	// AllowDowngrade admits a lower version of the running minor.
	AllowDowngrade bool
	Profile        image.Profile
	HealthTimeout  time.Duration
	// Retry governs faults that may pass, such as a lost connection. Its
	// attempts start again whenever the download has come further.
	Retry retry.Backoff
}

// Stage writes the order's release to the inactive slot and verifies it there.
// The outcome is in the journal, unless the slot wasn't free. The running
// system is untouched whatever happens.
func (u Updater) Stage(ctx context.Context, order Order, progress func(image.Progress)) error {
	return u.withSpareSlot(ctx, func() error {
		last, err := u.Attempt()
		if err != nil {
			return err
		}
		d := download{updater: u, order: order, progress: progress, attempt: Attempt{
			Order: order.Key, ByHand: order.ByHand, Phase: Staging, Slot: u.Boot.Slot.Other(), Version: order.Version,
			Retries: -1, Resume: last.Resume,
		}}
		err = d.run(ctx)
		attempt := d.attempt.afterStaging(err, ctx.Err() != nil)
		slog.Info("upgrade: " + attempt.String())
		return errors.Join(err, u.journal().Save(attempt))
	})
}

// withSpareSlot runs change under the lock, unless the inactive slot is needed as it is.
func (u Updater) withSpareSlot(ctx context.Context, change func() error) error {
	if err := Off(u.Boot); err != nil {
		return err
	}
	return u.locked(ctx, func() error {
		copies, err := u.Boot.Disk.State().Copies()
		if err != nil {
			return err
		}
		if err := spare(u.Boot.Slot, copies); err != nil {
			return err
		}
		// An unreadable journal is for change to deal with: a rescue needs none.
		if attempt, _ := u.Attempt(); u.HandingOver() {
			return fmt.Errorf("the inactive slot is in use: %s", attempt)
		}
		return change()
	})
}

func (a Attempt) afterStaging(err error, cancelled bool) Attempt {
	switch {
	case err == nil:
		a.Phase, a.Reason, a.Resume = Staged, "", image.Checkpoint{}
	case cancelled:
		a.Phase, a.Reason = Interrupted, ""
	case errors.As(err, new(unfitError)):
		a.Phase, a.Reason = Rejected, ReasonOf(err)
	default:
		a.Phase, a.Reason = Failed, ReasonOf(err)
	}
	return a
}
