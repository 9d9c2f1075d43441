//go:build linux

package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/node/host"
)

// mountsFile lists what the agents of this boot have mounted.
const mountsFile = paths.Run + "/mounts.json"

// mounted is an extra disk, or without one a writable path.
type mounted struct {
	v1alpha1.DiskSpec
	// Cover says that the mount failed, and that an empty read-only folder stands in its place. That keeps pods from
	// writing to the folder below.
	Cover bool `json:"cover,omitempty"`
	// Late says that the mount came after pods had started. They still have what was there before.
	Late bool `json:"late,omitempty"`
}

// StorageCalls is what Storage needs of Linux.
type StorageCalls interface {
	Mount(source, target, fsType string, flags uintptr) error
	Unmount(target string) error
	PrepareDisk(ctx context.Context, extra disk.Extra, system disk.Layout) (device string, err error)
	DiskIsGone(mountPoint string) bool
}

// Storage owns the config's extra disks and writable paths.
type Storage struct {
	Host  *host.Host
	Linux StorageCalls
	// Remount runs the step again.
	Remount func()
	// StopContainersUsing stops the containers that have a folder as a volume, and returns their pods.
	StopContainersUsing func(ctx context.Context, dir string) ([]string, error)

	mounting sync.Mutex // guards mountsFile
}

// CheckData is the step that holds back all that needs the data partition, while memory stands in for it.
func (s *Storage) CheckData(context.Context) error {
	if cause := s.Host.Boot.DataError; cause != "" {
		return fmt.Errorf("only the network and the console run, because the data partition is not mounted: %s", cause)
	}
	return nil
}

// Mount is the step that mounts what the config lists, and unmounts what has left it.
func (s *Storage) Mount(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	spec := s.Host.Spec()
	wanted := slices.Clone(spec.Disks)
	for _, path := range spec.WritablePaths {
		wanted = append(wanted, v1alpha1.DiskSpec{MountPoint: path})
	}
	s.mounting.Lock()
	defer s.mounting.Unlock()
	have, err := s.load()
	errs := []error{err}
	have = slices.DeleteFunc(have, func(m mounted) bool {
		if slices.Contains(wanted, m.DiskSpec) {
			return false
		}
		_ = s.Linux.Unmount(s.Host.Path(m.MountPoint)) // Someone may have unmounted it by hand.
		return true
	})
	for _, want := range wanted {
		i := slices.IndexFunc(have, func(m mounted) bool { return m.DiskSpec == want })
		if i >= 0 && s.isLost(have[i]) {
			_ = s.Linux.Unmount(s.Host.Path(want.MountPoint)) // The cover hides a mount that stays.
			errs, have[i].Cover = append(errs, s.cover(want.MountPoint)), true
		}
		if i >= 0 && !have[i].Cover {
			continue
		}
		err := s.mount(ctx, want, i >= 0)
		if err != nil {
			errs = append(errs, fmt.Errorf("mounting %s: %w", want.MountPoint, err))
		}
		if i >= 0 {
			have[i].Cover, have[i].Late = err != nil, err == nil && s.Host.PodsMayRun()
		} else if err == nil || s.cover(want.MountPoint) == nil {
			late := err == nil && want.Device+want.Serial != "" && s.Host.PodsMayRun()
			have = append(have, mounted{DiskSpec: want, Cover: err != nil, Late: late})
		}
	}
	return errors.Join(append(errs, s.save(have))...)
}

func (s *Storage) load() (have []mounted, err error) {
	if data, readErr := os.ReadFile(s.Host.Path(mountsFile)); readErr == nil {
		err = json.Unmarshal(data, &have)
	}
	return have, err
}

func (s *Storage) save(have []mounted) error {
	data, _ := json.Marshal(have) // Text always encodes.
	return durable.WriteFile(s.Host.Path(mountsFile), data, 0o644)
}

func (s *Storage) cover(dir string) error {
	return s.Linux.Mount("tmpfs", s.Host.Path(dir), "tmpfs", unix.MS_RDONLY)
}

func (s *Storage) mount(ctx context.Context, want v1alpha1.DiskSpec, covered bool) (err error) {
	if err := s.makeMountPoint(want.MountPoint); err != nil {
		return retry.Permanent(err)
	}
	target := s.Host.Path(want.MountPoint)
	source, fsType, flags := s.Host.Path(paths.DataMount+want.MountPoint), "", uintptr(unix.MS_BIND)
	switch {
	case want.Device+want.Serial != "":
		fsType, flags = "ext4", unix.MS_NOATIME
		source, err = s.Linux.PrepareDisk(ctx, disk.Extra{Device: want.Device, Serial: want.Serial}, s.Host.Boot.Disk)
	case s.Host.Hosted():
		source = target
	default:
		err = durable.MkdirAll(source)
	}
	if err != nil {
		return err
	}
	if covered {
		_ = s.Linux.Unmount(target) // A cover that stays is hidden by the new mount.
	}
	if err = s.Linux.Mount(source, target, fsType, flags); err != nil && covered {
		err = errors.Join(err, s.cover(want.MountPoint))
	}
	return err
}

func (s *Storage) makeMountPoint(dir string) error {
	err := os.MkdirAll(s.Host.Path(dir), 0o755)
	if !errors.Is(err, syscall.EROFS) {
		return err
	}
	if !slices.ContainsFunc(paths.Roomy, func(roomy string) bool { return strings.HasPrefix(dir, roomy+"/") }) {
		return fmt.Errorf("the release has no such folder, and is read-only there; "+
			"choose one in %s or /var, or build the folder into the release", strings.Join(paths.Roomy, ", "))
	}
	return os.MkdirAll(s.Host.Path(paths.Room+dir), 0o755)
}
