package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/upgrade/share"
)

// download writes one order's release to the inactive slot, and records its progress in attempt. The caller holds
// the slot lock.
type download struct {
	updater  Updater
	order    Order
	progress func(image.Progress)
	attempt  Attempt
}

// run retries as the order says, and starts the retries again whenever the download has advanced.
func (d *download) run(ctx context.Context) error {
	// Progress is counted per file, so that a server that alternates between two files cannot keep the loop going.
	furthest := map[string]int{}
	for {
		furthest[d.attempt.Resume.Head] = d.attempt.Resume.Chunks
		err := d.order.Retry.Do(ctx, func() error { return d.try(ctx) })
		advanced := d.attempt.Resume.Chunks > furthest[d.attempt.Resume.Head]
		if err == nil || retry.IsPermanent(err) || ctx.Err() != nil || !advanced {
			return err
		}
	}
}

func (d *download) try(ctx context.Context) error {
	d.attempt.Retries++
	if err := d.updater.journal().Save(d.attempt); err != nil {
		return err
	}
	err := d.fetch(ctx)
	if err != nil {
		d.attempt.Reason = ReasonOf(err)
	}
	if d.order.AwaitsServerAfter(err) {
		return retry.Permanent(err)
	}
	return err
}

// fetch flashes the release from the site's neighbours, or else from its source.
func (d *download) fetch(ctx context.Context) error {
	index := image.CanonicalChecksum(d.order.IndexChecksum)
	if d.order.Site == nil || index == "" {
		return d.flash(ctx, share.Source{}, func(image.Progress) {})
	}
	return d.order.Site.Fetch(ctx, share.Download{IndexChecksum: index, Flash: d.flash, Note: d.noteOrigin})
}

func (d *download) noteOrigin(origin string) {
	if origin = shorten(origin); origin != d.attempt.Origin {
		d.attempt.Origin = origin
		slog.Info("upgrade: " + d.attempt.String())
		_ = d.updater.journal().Save(d.attempt) // The next checkpoint reports a journal that can't be written.
	}
}

func (d *download) flash(ctx context.Context, from share.Source, progress func(image.Progress)) (err error) {
	order, layout := d.order, d.updater.Boot.Disk
	slot := layout.Slot(d.attempt.Slot)
	dest, offset := layout.Extent(slot)
	options := image.FlashOptions{
		Source: from.URL, Neighbour: from.Client,
		Checksum: order.Checksum, IndexChecksum: order.IndexChecksum, Trusted: d.updater.Trusted,
		Dest: dest, Offset: offset, Room: slot.Size, Profile: order.Profile, Accept: d.accept,
		Reuse: reusable(layout, d.updater.Boot.Slot), Resume: d.attempt.Resume,
		TempDir:  filepath.Join(d.updater.Root, paths.State),
		KeepHead: func(head []byte) { saveHead(d.updater.Root, d.attempt.Slot, head) },
		Progress: func(p image.Progress) {
			progress(p)
			if d.progress != nil {
				d.progress(p)
			}
		},
		Checkpoint: func(c image.Checkpoint) error {
			d.attempt.Resume = c
			return d.updater.journal().Save(d.attempt)
		},
	}
	if from.Client == nil {
		options.Source, options.Patch = order.Source, d.patch()
		if order.Login != nil {
			if options.Login, err = order.Login(ctx); err != nil {
				return image.Unserved(err)
			}
		}
	}
	done, err := image.Flash(ctx, options)
	d.attempt.Fetched, d.attempt.Reused, d.attempt.Written = done.Fetched, done.Reused, done.Written
	if err != nil {
		return err
	}
	// Check the manifest inside the slot too. Init uses that one, and a file without an index has no other.
	next, err := layout.Manifest(d.attempt.Slot)
	if err != nil {
		return retry.Permanent(fmt.Errorf("the file is not a release: %w", err))
	}
	return d.accept(next)
}

// patch returns where a patch from the running release would be. It returns "" if the inactive slot has the ordered
// version already, because chunks then cost less.
func (d *download) patch() string {
	if held, err := d.updater.Boot.Disk.Manifest(d.attempt.Slot); err == nil && held.Version == d.order.Version {
		return ""
	}
	return image.PatchURL(d.order.Source, d.updater.Boot.Manifest)
}

// accept returns a permanent error if this node cannot take the release.
func (d *download) accept(next manifest.Manifest) error {
	if d.attempt.Version.IsZero() {
		d.attempt.Version = next.Version
	}
	if err := checkCompatible(d.updater.Boot.Manifest, next, d.order); err != nil {
		return retry.Permanent(err)
	}
	cluster, free := d.updater.ReadCluster(), durable.Room(filepath.Join(d.updater.Root, paths.State))
	return retry.Permanent(cmp.Or(
		checkQuotas(next, d.updater.Boot.Disk), checkClusterFormat(next, cluster), checkFreeSpace(next, cluster, free)))
}

// reusable returns the complete releases in the slots. A partly written release is found by its checkpoint instead.
func reusable(layout disk.Layout, running bootenv.Slot) (extents []image.Extent) {
	for _, slot := range []bootenv.Slot{running, running.Other()} {
		if extent, err := layout.Content(slot); err == nil {
			extents = append(extents, extent)
		}
	}
	return extents
}
