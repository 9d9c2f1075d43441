//go:build linux

package backups

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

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

// A volume's folder gets its name only once it is whole, because the kubelet mounts it from then on.
const unfinishedSuffix, replacedSuffix = ".restoring", ".replaced"

// Restorer carries out the order that `ctl install --restore` has left.
type Restorer struct{ Host *host.Host }

// Due reports whether the node has such an order, or may find one in slot B.
func (r *Restorer) Due() bool {
	return r.Host.Exists(paths.RestoreOrder) || r.Host.Boot.Disk.BackupSize() > 0
}

// SaveOrder stores an order on the data partition.
func SaveOrder(info host.Info, o *order.Order) error {
	return jsonfile.Write(info.Path(paths.RestoreOrder), o, 0o600)
}

// erasedOrder is the order's name while it is being overwritten.
const erasedOrder = paths.RestoreOrder + ".erased"

// EraseOrder overwrites the order before it deletes it, because it has the owner's key.
func EraseOrder(info host.Info) error {
	if err := os.Rename(info.Path(paths.RestoreOrder), info.Path(erasedOrder)); err != nil {
		return err
	}
	return cmp.Or(durable.Sync(info.Path(paths.State)), finishErasing(info))
}

func finishErasing(info host.Info) error {
	file, err := os.OpenFile(info.Path(erasedOrder), os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	return cmp.Or(err, durable.WriteAt(file, 0, make([]byte, size)), durable.RemoveAll(file.Name()))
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
				return status.Fault{Area: status.AreaBackup, Detail: "the restore is not finished: " + err.Error(), Advice: "it goes on by itself" + advice}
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

// RestoreVolume puts a source in the place of a volume's folder, all at once, if mayReplace allows it then. It goes on
// where an earlier call for the same backup has stopped.
func RestoreVolume(
	ctx context.Context, from *repository.Backup, source repository.Source, dir string, mayReplace func() error,
) error {
	unfinished := fmt.Sprintf("%s%s-%.4x", dir, unfinishedSuffix, sha256.Sum256([]byte(from.ID)))
	// The room that earlier restores take may be needed.
	others, err := filepath.Glob(dir + unfinishedSuffix + "-*")
	for _, other := range append(others, dir+replacedSuffix) {
		if other != unfinished {
			err = cmp.Or(err, os.RemoveAll(other))
		}
	}
	if err = cmp.Or(err, durable.MkdirAll(filepath.Dir(dir))); err != nil {
		return err
	}
	if err := from.Restore(ctx, source, unfinished); err != nil {
		return err
	}
	if err := mayReplace(); err != nil {
		return err
	}
	// After a power cut in between the folder is missing, so its pods wait, and the same command finishes the work.
	if err := os.Rename(dir, dir+replacedSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return cmp.Or(os.Rename(unfinished, dir), durable.Sync(filepath.Dir(dir)))
}

// ReplaceVolume restores a source to the volume that its claim has on this node now.
func (j Job) ReplaceVolume(ctx context.Context, from *repository.Backup, source repository.Source) error {
	held, err := takeLock(ctx, j.Info)
	if err != nil {
		return err
	}
	defer held.Close()
	asking, cancel := context.WithTimeout(ctx, j.Cluster.Timeout(host.CallTimeout))
	defer cancel()
	volumes, err := j.ownVolumes(asking)
	if err != nil {
		return err
	}
	slices.Reverse(volumes)
	i := slices.IndexFunc(volumes, func(v *corev1.PersistentVolume) bool { return claimOf(v).String() == source.Name })
	if i < 0 {
		return fmt.Errorf("the claim %s has no volume on this node; make the claim and run a pod with it once, "+
			"or use --to", source.Name)
	}
	folder := volumes[i].Spec.Local.Path
	if !paths.IsKept(folder, config.MountPoints(j.Config.Spec)) || path.Base(folder) != volumes[i].Name {
		return fmt.Errorf("%q is no folder of a volume", folder)
	}
	// A pod that waits for a missing folder is in nobody's way.
	checkUnused := func() error {
		pods, err := j.Client.PodsOn(ctx, j.Cluster.Spec.NodeName)
		for _, pod := range pods {
			if uses(&pod, claimOf(volumes[i])) && j.Info.Exists(folder) {
				return fmt.Errorf("the pod %s/%s uses the volume; scale its workload to 0 first", pod.Namespace, pod.Name)
			}
		}
		return err
	}
	if err := checkUnused(); err != nil {
		return err
	}
	return RestoreVolume(ctx, from, source, j.Info.Path(folder), checkUnused)
}
