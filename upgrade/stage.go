package upgrade

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/share"
)

// Order asks for one release.
type Order struct {
	// Key identifies this order, also across reboots.
	Key string
	// ByHand is true for a manual upgrade, which has no OSUpgradeProgress.
	ByHand bool
	// Source is a file or a URL.
	Source                  string
	Checksum, IndexChecksum string
	// Login, if set, returns the login for the URL. It is called for each try, so that a corrected one is used.
	Login func(context.Context) (outbound.Login, error)
	// Site, if set, has neighbours that may supply the release. That takes an IndexChecksum.
	Site *share.Site
	// Version is the version that the release must have. Zero accepts any.
	Version version.Version
	// AllowDowngrade allows a lower version of the running minor.
	AllowDowngrade bool
	Profile        image.Profile
	HealthTimeout  time.Duration
	// Retry is the backoff for temporary errors, such as a lost connection. It is reset whenever the download has made
	// progress.
	Retry retry.Backoff
	// OutlastsServer is true if a server that doesn't deliver the file only interrupts the attempt. The caller then
	// calls Stage again later, and the slot is not locked meanwhile.
	OutlastsServer bool
}

// AwaitsServerAfter reports whether the order still stands after that error of Stage.
func (o Order) AwaitsServerAfter(err error) bool { return o.OutlastsServer && image.IsUnserved(err) }

// Stage writes the order's release to the inactive slot and verifies it there. It records the outcome in the journal,
// unless the slot was in use. It never touches the running system.
func (u Updater) Stage(ctx context.Context, order Order, progress func(image.Progress)) error {
	return u.withUnusedSlot(ctx, func() error {
		last, err := u.Attempt()
		if err != nil {
			return err
		}
		d := download{updater: u, order: order, progress: progress, attempt: Attempt{
			Order: order.Key, ByHand: order.ByHand, Phase: Staging, Slot: u.Boot.Slot.Other(), Version: order.Version,
			Retries: -1, Resume: last.Resume,
		}}
		if last.Order == order.Key && last.AwaitsServer() {
			d.attempt.Retries, d.attempt.Reason = last.Retries, last.Reason
		}
		err = d.run(ctx)
		attempt := d.attempt.afterStaging(err, ctx.Err() != nil)
		if attempt.Phase == Failed && order.AwaitsServerAfter(err) {
			attempt.Phase = Interrupted
		}
		slog.Info("upgrade: " + attempt.String())
		return errors.Join(err, u.journal().Save(attempt))
	})
}

// withUnusedSlot runs change under the slot lock. It fails if the inactive slot must not be changed.
func (u Updater) withUnusedSlot(ctx context.Context, change func() error) error {
	if err := Off(u.Boot); err != nil {
		return err
	}
	return u.locked(ctx, func() error {
		copies, err := u.Boot.Disk.State().Copies()
		if err != nil {
			return err
		}
		if err := checkSlotUnused(u.Boot.Slot, copies); err != nil {
			return err
		}
		// Ignore an unreadable journal here, because a rescue works without one.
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
	case errors.As(err, new(incompatibleError)):
		a.Phase, a.Reason = Rejected, ReasonOf(err)
	default:
		a.Phase, a.Reason = Failed, ReasonOf(err)
	}
	return a
}
