//go:build linux

package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
)

// mountsFile lists what the agents of this boot have mounted.
const mountsFile = paths.Run + "/mounts.json"

// mounted is an extra disk, or without one a writable path.
type mounted struct {
	v1alpha1.DiskSpec
	// Cover says that an empty read-only folder stands there, so that nothing takes it for the disk.
	Cover bool `json:"cover,omitempty"`
}

func (n *node) mountStorage(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	wanted := slices.Clone(n.spec().Disks)
	for _, path := range n.spec().WritablePaths {
		wanted = append(wanted, v1alpha1.DiskSpec{MountPoint: path})
	}
	var have []mounted
	if data, unread := os.ReadFile(mountsFile); unread == nil {
		err = json.Unmarshal(data, &have)
	}
	have = slices.DeleteFunc(have, func(m mounted) bool {
		if slices.Contains(wanted, m.DiskSpec) {
			return false
		}
		// A pod that uses it keeps it until it stops.
		_ = unix.Unmount(m.MountPoint, unix.MNT_DETACH) // Someone may have done so by hand.
		return true
	})
	for _, want := range wanted {
		i := slices.IndexFunc(have, func(m mounted) bool { return m.DiskSpec == want })
		if i >= 0 && !have[i].Cover {
			continue
		}
		failure := n.mount(ctx, want, i >= 0)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("mounting %s: %w", want.MountPoint, failure))
		}
		if i >= 0 {
			have[i].Cover = failure != nil
		} else if failure == nil || cover(want.MountPoint) == nil {
			have = append(have, mounted{want, failure != nil})
		}
	}
	data, _ := json.Marshal(have) // Text always encodes.
	return errors.Join(err, durable.WriteFile(mountsFile, data, 0o644))
}

func cover(dir string) error { return unix.Mount("tmpfs", dir, "tmpfs", unix.MS_RDONLY, "") }

func (n *node) mount(ctx context.Context, want v1alpha1.DiskSpec, covered bool) (err error) {
	if err := makeMountPoint(want.MountPoint); err != nil {
		return retry.Permanent(err)
	}
	source, kind, flags := paths.DataMount+want.MountPoint, "", uintptr(unix.MS_BIND)
	switch {
	case want.Device+want.Serial != "":
		kind, flags = "ext4", unix.MS_NOATIME
		source, err = disk.Extra{Device: want.Device, Serial: want.Serial}.Prepare(ctx, n.boot.Disk)
	case n.hosted():
		source = want.MountPoint
	default:
		err = durable.MkdirAll(source)
	}
	if err != nil {
		return err
	}
	if covered {
		_ = unix.Unmount(want.MountPoint, unix.MNT_DETACH) // If it stays, it is below.
	}
	if err = unix.Mount(source, want.MountPoint, kind, flags, ""); err != nil && covered {
		err = errors.Join(err, cover(want.MountPoint))
	}
	return err
}

func makeMountPoint(dir string) error {
	err := os.MkdirAll(dir, 0o755)
	if !errors.Is(err, syscall.EROFS) {
		return err
	}
	if !slices.ContainsFunc(paths.Roomy, func(roomy string) bool { return strings.HasPrefix(dir, roomy+"/") }) {
		return fmt.Errorf("the release has no such folder, and is read-only there; choose one in %s or /var, or build the folder into the release", strings.Join(paths.Roomy, ", "))
	}
	return os.MkdirAll(paths.Room+dir, 0o755)
}
