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
	// Source is a file or a URL.
	Source                  string
	Checksum, IndexChecksum string
	// Version, unless zero, is what the release must be.
	Version       version.Version
	Profile       image.Profile
	HealthTimeout time.Duration
	// Retry governs faults that may pass, such as a lost connection.
	Retry retry.Backoff
}

// Stage writes the order's release to the inactive slot and verifies it there.
// The outcome is in the journal, unless the slot wasn't free. The running
// system is untouched whatever happens.
func (u Updater) Stage(ctx context.Context, order Order, progress func(image.Progress)) error {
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
		attempt := Attempt{Order: order.Key, Phase: Staging, Slot: u.Boot.Slot.Other(), Version: order.Version, Retries: -1}
		err = order.Retry.Do(ctx, func() error {
			attempt.Retries++
			if err := u.journal().Save(attempt); err != nil {
				return err
			}
			err := u.flash(ctx, order, &attempt, progress)
			if err != nil {
				attempt.Reason = reasonOf(err)
			}
			return err
		})
		attempt = attempt.afterStaging(err, ctx.Err() != nil)
		slog.Info("upgrade: " + attempt.String())
		return errors.Join(err, u.journal().Save(attempt))
	})
}

// flash notes in attempt what it learns on the way.
func (u Updater) flash(ctx context.Context, order Order, attempt *Attempt, progress func(image.Progress)) error {
	accept := func(next image.Manifest) error {
		if attempt.Version.IsZero() {
			attempt.Version = next.Version
		}
		return retry.Permanent(fit(u.Boot.Manifest, next, order.Version))
	}
	slot := u.Boot.Disk.Slot(attempt.Slot)
	dest, offset := u.Boot.Disk.Extent(slot)
	done, err := image.Flash(ctx, image.FlashOptions{
		Source: order.Source, Checksum: order.Checksum, IndexChecksum: order.IndexChecksum,
		Dest: dest, Offset: offset, Room: slot.Size,
		Profile: order.Profile, Accept: accept, Progress: progress,
	})
	attempt.Fetched, attempt.Reused, attempt.Written = done.Fetched, done.Reused, done.Written
	if err != nil {
		return err
	}
	// Init will go by the slot's own manifest, and a file without an index has no other.
	next, err := u.Boot.Disk.Manifest(attempt.Slot)
	if err != nil {
		return retry.Permanent(fmt.Errorf("the file is not a release: %w", err))
	}
	return accept(next)
}

func (a Attempt) afterStaging(err error, cancelled bool) Attempt {
	switch {
	case err == nil:
		a.Phase, a.Reason = Staged, ""
	case cancelled:
		a.Phase, a.Reason = Interrupted, ""
	case errors.As(err, new(unfitError)):
		a.Phase, a.Reason = Rejected, reasonOf(err)
	default:
		a.Phase, a.Reason = Failed, reasonOf(err)
	}
	return a
}
