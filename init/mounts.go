//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/paths"
)

// mount is one row of a mount table.
type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
	// optional is set for a mount that a node can boot and be inspected without.
	optional bool
}

const (
	noDevices = unix.MS_NOSUID | unix.MS_NODEV
	onlyData  = noDevices | unix.MS_NOEXEC

	etcUpper = paths.Run + "/etc/upper"
	etcWork  = paths.Run + "/etc/work"
)

// earlyMounts are made in the initramfs, and move into the slot.
var earlyMounts = []mount{
	{source: "devtmpfs", target: "/dev", kind: "devtmpfs", flags: unix.MS_NOSUID, options: "mode=0755"},
	{source: "proc", target: "/proc", kind: "proc", flags: onlyData},
	{source: "sysfs", target: "/sys", kind: "sysfs", flags: onlyData},
	{source: "tmpfs", target: "/run", kind: "tmpfs", flags: noDevices, options: "mode=0755"},
}

// systemMounts are made in the slot, and need no disk.
var systemMounts = []mount{
	{source: "tmpfs", target: "/tmp", kind: "tmpfs", flags: noDevices, options: "mode=1777"},
	{source: "tmpfs", target: "/root", kind: "tmpfs", flags: noDevices, options: "mode=0700"},
	{source: "tmpfs", target: "/dev/shm", kind: "tmpfs", flags: noDevices, options: "mode=1777"},
	{
		source: "devpts", target: "/dev/pts", kind: "devpts", flags: unix.MS_NOSUID | unix.MS_NOEXEC,
		options: "mode=0620,ptmxmode=0666", optional: true,
	},
	{source: "mqueue", target: "/dev/mqueue", kind: "mqueue", flags: onlyData, optional: true},
	{source: "cgroup2", target: "/sys/fs/cgroup", kind: "cgroup2", flags: onlyData, optional: true},
	{source: "bpf", target: "/sys/fs/bpf", kind: "bpf", flags: onlyData, options: "mode=0700", optional: true},
	{
		source: "overlay", target: "/etc", kind: "overlay",
		options: "lowerdir=/etc,upperdir=" + etcUpper + ",workdir=" + etcWork,
	},
}

// link is a symbolic link that programs expect.
type link struct{ path, target string }

var deviceLinks = []link{
	{"/dev/fd", "/proc/self/fd"},
	{"/dev/stdin", "/proc/self/fd/0"},
	{"/dev/stdout", "/proc/self/fd/1"},
	{"/dev/stderr", "/proc/self/fd/2"},
}

func (m mount) apply() error {
	err := os.MkdirAll(m.target, 0o755)
	if err == nil {
		err = unix.Mount(m.source, m.target, m.kind, m.flags, m.options)
	}
	if errors.Is(err, unix.ENODEV) {
		err = fmt.Errorf("the kernel has no %s file system", m.kind)
	}
	if err != nil {
		return fmt.Errorf("mounting %s on %s: %w", m.source, m.target, err)
	}
	return nil
}

// mountOverlays puts an overlay in memory on each of paths.Roomy, so that the agent can add mount points there. The
// folder itself stays read-only, so that nobody mistakes it for persistent storage.
func mountOverlays() (err error) {
	for _, dir := range paths.Roomy {
		view := paths.Room + dir
		upper, work := view+"-upper", view+"-work"
		failure := errors.Join(os.MkdirAll(upper, 0o755), os.MkdirAll(work, 0o755))
		for _, m := range []mount{
			{
				source: "overlay", target: view, kind: "overlay",
				options: "lowerdir=" + dir + ",upperdir=" + upper + ",workdir=" + work,
			},
			{source: view, target: dir, flags: unix.MS_BIND},
			{target: dir, flags: unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RDONLY},
		} {
			if failure == nil {
				failure = m.apply()
			}
		}
		err = errors.Join(err, failure)
	}
	return err
}

// unmounted returns the rows that aren't mounted yet. The sandbox gives a node its own /dev, /proc and /sys, which
// isolate it from the host.
func unmounted(table []mount, mounted []string) []mount {
	return slices.DeleteFunc(slices.Clone(table), func(m mount) bool { return slices.Contains(mounted, m.target) })
}

func mountAll(s *screen, table []mount) error {
	for _, m := range table {
		err := m.apply()
		if err != nil && !m.optional {
			return err
		}
		s.warn("continuing without an optional mount", err)
	}
	return nil
}

// linkAll creates links, except where a file exists already.
func linkAll(links ...link) error {
	var errs []error
	for _, l := range links {
		if _, err := os.Lstat(l.path); err != nil {
			errs = append(errs, os.MkdirAll(filepath.Dir(l.path), 0o755), os.Symlink(l.target, l.path))
		}
	}
	return errors.Join(errs...)
}
