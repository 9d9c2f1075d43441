//go:build linux

package backups

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/backup/repository"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/host"
)

// A volume's folder gets its name only once it is whole, because the kubelet mounts it from then on.
const unfinishedSuffix, replacedSuffix = ".restoring", ".replaced"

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
