//go:build linux

package nstest

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/retry"
)

// cgroup holds one boot of a node. No controller is turned on for it.
type cgroup struct {
	dir string
	// undertaker ends the node and removes the cgroup once leash is closed, so also if the test is killed.
	undertaker *exec.Cmd
	leash      io.Closer
}

const undertake = `read -r line; echo 1 >"$0/cgroup.kill"
for try in $(seq 600); do find "$0" -depth -type d -exec rmdir {} + && exit; sleep 0.1; done; exit 1`

func newCgroup() (c cgroup, err error) {
	mounts := slices.DeleteFunc([]string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}, func(mount string) bool {
		var stat unix.Statfs_t
		return unix.Statfs(mount, &stat) != nil || stat.Type != unix.CGROUP2_SUPER_MAGIC
	})
	if len(mounts) == 0 {
		return c, errors.New("the cluster tier needs cgroup2 mounted at /sys/fs/cgroup, or at unified below it")
	}
	if c.dir, err = os.MkdirTemp(mounts[0], "monok8s-test-"); err != nil {
		return c, err
	}
	c.undertaker = exec.Command("sh", "-c", undertake, c.dir)
	c.undertaker.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Out of reach of Ctrl-C.
	if c.leash, err = c.undertaker.StdinPipe(); err != nil {
		return c, err
	}
	return c, c.undertaker.Start()
}

func (c cgroup) set(file string) error {
	return os.WriteFile(filepath.Join(c.dir, file), []byte("1"), 0)
}

// freeze returns once no process of the node runs.
func (c cgroup) freeze() error {
	if err := c.set("cgroup.freeze"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return retry.Every(time.Millisecond).Do(ctx, func() error {
		events, err := os.ReadFile(filepath.Join(c.dir, "cgroup.events"))
		if err == nil && !strings.Contains(string(events), "frozen 1") {
			err = errors.New("the node is not frozen")
		}
		return err
	})
}

func (c cgroup) remove() error { return errors.Join(c.leash.Close(), c.undertaker.Wait()) }
