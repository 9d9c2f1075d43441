//go:build linux

package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
)

// Folders is a node's part. It deletes a folder only when the volume's object says so, and never because there is no
// object, so restoring an old etcd loses no data.
type Folders struct {
	// Root is where the node's file system is.
	Root string
	// MountPoints are those of the config.
	MountPoints []string
	// Restoring is true while a restore may yet bring the folders that are missing.
	Restoring bool
	// Limit is the function of that name.
	Limit func(dir string, size int64) error
}

// Outcome is the result of a Sync.
type Outcome struct {
	Report Report
	// Unlimited are the volumes whose file systems have no quotas.
	Unlimited []*corev1.PersistentVolume
	Err       error
}

// Sync makes, limits and deletes the folders of a node's volumes.
func (f Folders) Sync(volumes []*corev1.PersistentVolume) (outcome Outcome) {
	for _, volume := range volumes {
		err := f.check(volume)
		switch {
		case err != nil:
		case IsDue(volume):
			if err = f.remove(f.dirOf(volume)); err == nil {
				outcome.Report.Deleted = append(outcome.Report.Deleted, volume.Name)
			}
		default:
			if err = f.ensure(volume); errors.Is(err, errors.ErrUnsupported) {
				outcome.Unlimited, err = append(outcome.Unlimited, volume), nil
			}
			if err == nil && !HasHadFolder(volume) {
				outcome.Report.Created = append(outcome.Report.Created, volume.Name)
			}
		}
		if err != nil {
			outcome.Err = errors.Join(outcome.Err, fmt.Errorf("%s: %w", Describe(volume), err))
		}
	}
	return outcome
}

func (f Folders) dirOf(volume *corev1.PersistentVolume) string {
	return filepath.Join(f.Root, volume.Spec.Local.Path)
}

// check keeps an object that was edited by hand from making the node delete some other folder.
func (f Folders) check(volume *corev1.PersistentVolume) error {
	switch folder := volume.Spec.Local.Path; {
	case path.Base(folder) != volume.Name:
		return fmt.Errorf("its path %q doesn't end in its name", folder)
	case !paths.IsKept(folder, f.MountPoints):
		return fmt.Errorf("its path %q is on no disk of this node's config", folder)
	}
	return nil
}

// ensure makes a volume's folder, unless it has had one, and sets its limit.
func (f Folders) ensure(volume *corev1.PersistentVolume) error {
	dir, size := f.dirOf(volume), volume.Spec.Capacity.Storage().Value()
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return f.Limit(dir, size)
	}
	if f.Restoring {
		return errors.New("its pods wait for the restore")
	}
	if HasHadFolder(volume) {
		return fmt.Errorf("its folder %s is missing, so its pods wait; bring back its disk, run `ctl backup restore`, "+
			"or to start with an empty volume, run `kubectl annotate pv %s %s-`", volume.Spec.Local.Path, volume.Name, created)
	}
	// The kubelet mounts the folder as soon as it has its name.
	unfinished := dir + ".new"
	if err := cmp.Or(durable.MkdirAll(unfinished), os.Chmod(unfinished, 0o777)); err != nil {
		return err
	}
	limitErr := f.Limit(unfinished, size)
	if limitErr != nil && !errors.Is(limitErr, errors.ErrUnsupported) {
		return limitErr
	}
	if err := os.Rename(unfinished, dir); err != nil {
		return err
	}
	return cmp.Or(durable.Sync(filepath.Dir(dir)), limitErr)
}

func (f Folders) remove(dir string) error {
	// An absent disk has a read-only cover. Without this check, its volumes would seem to be deleted already.
	parent := filepath.Dir(dir)
	if err := cmp.Or(durable.MkdirAll(parent), unix.Access(parent, unix.W_OK)); err != nil {
		return fmt.Errorf("its disk is not there to delete it from: %w", err)
	}
	_ = f.Limit(dir, 0) // A limit that stays does no harm, because the next folder with that number sets its own.
	// A restore may have left folders beside it.
	left, err := filepath.Glob(dir + ".*")
	for _, folder := range append(left, dir) {
		err = cmp.Or(err, durable.RemoveAll(folder))
	}
	return err
}
