package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"monok8s.io/monok8s/bootenv"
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
		attempt := Attempt{
			Order: order.Key, ByHand: order.ByHand, Phase: Staging, Slot: u.Boot.Slot.Other(), Version: order.Version,
			Retries: -1, Resume: last.Resume,
		}
		try := func() error {
			attempt.Retries++
			if err := u.journal().Save(attempt); err != nil {
				return err
			}
			err := u.flash(ctx, order, &attempt, progress)
			if err != nil {
				attempt.Reason = reasonOf(err)
			}
			return err
		}
		// By file, so that a server that swaps two can't keep this going.
		for furthest := map[string]int{}; ; {
			furthest[attempt.Resume.Head] = attempt.Resume.Chunks
			err = order.Retry.Do(ctx, try)
			if err == nil || retry.IsPermanent(err) || ctx.Err() != nil || attempt.Resume.Chunks <= furthest[attempt.Resume.Head] {
				break
			}
		}
		attempt = attempt.afterStaging(err, ctx.Err() != nil)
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

// flash notes in attempt what it learns on the way.
func (u Updater) flash(ctx context.Context, order Order, attempt *Attempt, progress func(image.Progress)) error {
	accept := func(next image.Manifest) error {
		if attempt.Version.IsZero() {
			attempt.Version = next.Version
		}
		if err := fit(u.Boot.Manifest, next, order); err != nil {
			return retry.Permanent(err)
		}
		return retry.Permanent(cmp.Or(u.fitsCluster(next), u.checkRoom(next)))
	}
	slot := u.Boot.Disk.Slot(attempt.Slot)
	dest, offset := u.Boot.Disk.Extent(slot)
	done, err := image.Flash(ctx, image.FlashOptions{
		Source: order.Source, Checksum: order.Checksum, IndexChecksum: order.IndexChecksum, Trusted: u.Trusted,
		Dest: dest, Offset: offset, Room: slot.Size,
		Profile: order.Profile, Accept: accept, Progress: progress,
		Reuse: u.reusable(), Resume: attempt.Resume,
		Checkpoint: func(c image.Checkpoint) error {
			attempt.Resume = c
			return u.journal().Save(*attempt)
		},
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

// reusable returns the releases that the slots hold. Half of one is found by its checkpoint.
func (u Updater) reusable() (extents []image.Extent) {
	for _, slot := range []bootenv.Slot{u.Boot.Slot, u.Boot.Slot.Other()} {
		if extent, err := u.Boot.Disk.Content(slot); err == nil {
			extents = append(extents, extent)
		}
	}
	return extents
}

func (a Attempt) afterStaging(err error, cancelled bool) Attempt {
	switch {
	case err == nil:
		a.Phase, a.Reason, a.Resume = Staged, "", image.Checkpoint{}
	case cancelled:
		a.Phase, a.Reason = Interrupted, ""
	case errors.As(err, new(unfitError)):
		a.Phase, a.Reason = Rejected, reasonOf(err)
	default:
		a.Phase, a.Reason = Failed, reasonOf(err)
	}
	return a
}
