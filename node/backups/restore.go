//go:build linux

package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/backup/order"
	"monok8s.io/monok8s/backup/repository"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

// Restorer carries out the order that `ctl install --restore` has left.
type Restorer struct{ Host *host.Host }

// Due reports whether the node has such an order, or may find one in slot B.
func (r *Restorer) Due() bool {
	return r.Host.Exists(paths.RestoreOrder) || r.Host.Boot.Disk.BackupSize() > 0
}

// Folders is the step that restores spec.backup.paths. It comes before the kubelet and spec.services, because nothing
// else would keep them from starting on a folder that is half there. It then starts the task that restores the volumes.
func (r *Restorer) Folders(ctx context.Context) error {
	const advice = "; `ctl backup restore --cancel` gives the restore up"
	// Only a config that names folders makes the boot wait for the destination.
	waits := len(r.Host.Spec().Backup.Paths) > 0
	if waits {
		if err := r.restore(ctx, repository.Folder); err != nil {
			return fmt.Errorf("%w%s", err, advice)
		}
	}
	r.Host.Tasks.StartLoop(tasks.Loop{
		Name: "restoring the volumes", StartNow: true, Retry: retry.Backoff{First: 5 * time.Second, Max: 5 * time.Minute},
		Run: func(ctx context.Context) error {
			err := r.restore(ctx, repository.Volume)
			if !waits {
				err = cmp.Or(err, r.restore(ctx, repository.Folder))
			}
			if err == nil && r.Host.Exists(paths.RestoreOrder) {
				r.Host.Say("The restore of the volumes has ended")
				err = EraseOrder(r.Host.Info)
			}
			if err != nil {
				return status.Fault{
					Area: status.AreaBackup, Detail: "the restore is not finished: " + err.Error(),
					Advice: "it goes on by itself" + advice,
				}
			}
			return nil
		},
	})
	return nil
}

// restore goes on to the other sources of a kind after one that fails.
func (r *Restorer) restore(ctx context.Context, kind repository.Kind) (err error) {
	h := r.Host
	var o *order.Order
	if err := jsonfile.Read(h.Path(paths.RestoreOrder), order.Format, &o); err != nil || o == nil {
		return err
	}
	store, err := destination.Open(Destination(h.Info, o.Destination))
	if err != nil {
		return err
	}
	from, err := repository.Open(ctx, store, o.Backup, o.Key)
	if err != nil {
		return err
	}
	defer debug.FreeOSMemory()
	for _, source := range from.Sources {
		if source.Kind != kind || !h.Exists(paths.RestoreOrder) {
			continue
		}
		if failure := r.restoreOne(ctx, from, source); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", source, failure))
		}
	}
	return err
}

// restoreOne leaves data that is there already, because an extra disk may have outlived the box.
func (r *Restorer) restoreOne(ctx context.Context, from *repository.Backup, source repository.Source) error {
	h, dir := r.Host, r.Host.Path(source.Path)
	// A folder is filled in place, because it may be a mount point. This mark is there for as long as that takes.
	mark := filepath.Join(dir, ".monok8s"+unfinishedSuffix)
	_, unmarked := os.Lstat(mark)
	switch _, missing := os.Lstat(dir); {
	case source.Error != "":
		h.Detail("The backup lacks %s: %s", source, source.Error)
		return nil
	case !paths.IsKept(source.Path, config.MountPoints(h.Spec())):
		return fmt.Errorf("the config has no disk for %q", source.Path)
	case source.Kind == repository.Volume && missing == nil,
		source.Kind == repository.Folder && unmarked != nil && !isEmpty(dir):
		h.Detail("This node has %s already, and keeps it", source)
		return nil
	}
	h.Detail("Restoring %s, of %s", source, text.Bytes(source.Bytes))
	if source.Kind == repository.Volume {
		return RestoreVolume(ctx, from, source, dir, func() error { return nil })
	}
	if err := durable.WriteFile(mark, nil, 0o600); err != nil {
		return err
	}
	if err := from.Restore(ctx, source, dir); err != nil {
		return err
	}
	return durable.RemoveAll(mark)
}
