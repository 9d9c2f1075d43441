//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/retry"
)

// cgroup is a folder of the cgroup2 file system. A sandbox has one, with a child for each running node. The children
// have no controllers: they are there so that a node can be frozen and killed as a whole.
type cgroup string

// cgroupOf names a sandbox's cgroup after the inode of its state folder. So the cgroup can be found with no record,
// also after the folder is moved, and a copy of the folder gets its own.
func cgroupOf(state string) (cgroup, error) {
	var folder unix.Stat_t
	if err := unix.Stat(state, &folder); err != nil {
		return "", fmt.Errorf("reading %s: %w", state, err)
	}
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var stat unix.Statfs_t
		if unix.Statfs(mount, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC {
			return cgroup(fmt.Sprintf("%s/monok8s-sandbox-%d-%d", mount, folder.Dev, folder.Ino)), nil
		}
	}
	return "", errors.New("the sandbox needs cgroup2 mounted at /sys/fs/cgroup or /sys/fs/cgroup/unified")
}

func (c cgroup) path(name string) string { return filepath.Join(string(c), name) }

func (c cgroup) child(name string) cgroup { return cgroup(c.path(name)) }

func (c cgroup) create() error { return os.MkdirAll(string(c), 0o755) }

func (c cgroup) kill() error { return os.WriteFile(c.path("cgroup.kill"), []byte("1"), 0) }

// freeze returns once no process of the cgroup runs.
func (c cgroup) freeze() error {
	if err := os.WriteFile(c.path("cgroup.freeze"), []byte("1"), 0); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return retry.Every(time.Millisecond).Do(ctx, func() error {
		events, err := os.ReadFile(c.path("cgroup.events"))
		if err == nil && !strings.Contains(string(events), "frozen 1") {
			err = errors.New("the node is not frozen")
		}
		return err
	})
}

// remove kills the cgroup's processes, and removes it with all below it. The cgroup may be missing.
func (c cgroup) remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return retry.Every(20*time.Millisecond).Do(ctx, func() error {
		if _, err := os.Stat(string(c)); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return inOrder(c.kill, c.removeFolders)
	})
}

func (c cgroup) removeFolders() error {
	entries, err := os.ReadDir(string(c))
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, c.child(entry.Name()).removeFolders())
		}
	}
	return errors.Join(err, os.Remove(string(c)))
}
