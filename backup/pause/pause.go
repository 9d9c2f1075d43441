//go:build linux

// Package pause stops the processes of the containers that have some folders mounted, so that those folders stand
// still. It uses signals, because a container may have no cgroup of its own to freeze.
package pause

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/retry"
)

// stopTime is how long a process has to reach a point at which it can stop.
const stopTime = 5 * time.Second

// Pauser stops processes. Only one may use a Record at a time.
type Pauser struct {
	// Record is a file in memory that lists the stopped processes, in case this one dies.
	Record string
}

// ErrTooLong means that the processes had to go on before the work was done.
var ErrTooLong = errors.New("the pause has reached its limit")

// During runs work while no container that has one of the folders, or a part of one, runs.
func (p Pauser) During(
	ctx context.Context, dirs []string, limit time.Duration, work func(context.Context) error,
) error {
	// A new Record would replace that of a backup that has died, and its processes would stay stopped.
	if err := p.Resume(); err != nil {
		return err
	}
	// A process that waits for a child to start can't stop, if the child has stopped first.
	stopped := 0
	err := retry.Backoff{First: time.Second, Max: time.Second, Attempts: 3}.Do(ctx, func() (err error) {
		if stopped, err = p.stop(ctx, dirs); err != nil {
			return errors.Join(err, p.Resume())
		}
		return nil
	})
	if err != nil {
		return err
	} else if stopped == 0 {
		return work(ctx)
	}
	limited, cancel := context.WithTimeoutCause(ctx, limit, ErrTooLong)
	defer cancel()
	// The work may hang on a disk or a link, so it isn't waited for.
	resumed := make(chan error, 1)
	context.AfterFunc(limited, func() { resumed <- p.Resume() })
	err = work(limited)
	err = cmp.Or(context.Cause(limited), err)
	cancel()
	return cmp.Or(err, <-resumed)
}

// Resume lets the processes in the Record go on.
func (p Pauser) Resume() error {
	text, err := os.ReadFile(p.Record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// Children go first, so that no parent notices that one has stopped.
	for _, word := range slices.Backward(strings.Fields(string(text))) {
		if pid, _ := strconv.Atoi(word); pid > 1 { // Anything else would signal many processes.
			_ = unix.Kill(pid, unix.SIGCONT) // It may have been killed meanwhile.
		}
	}
	return cmp.Or(err, os.Remove(p.Record))
}

// stop returns once a look at every process has found none that runs.
func (p Pauser) stop(ctx context.Context, dirs []string) (count int, err error) {
	ctx, cancel := context.WithTimeout(ctx, stopTime)
	defer cancel()
	var signalled []string
	err = retry.Every(2*time.Millisecond).Do(ctx, func() error {
		users, err := Users(dirs)
		if err != nil {
			return retry.Permanent(err)
		}
		running := slices.DeleteFunc(users, isStopped)
		if len(running) == 0 {
			return nil
		}
		for _, pid := range running {
			if word := strconv.Itoa(pid); !slices.Contains(signalled, word) {
				signalled = append(signalled, word)
			}
		}
		if err := durable.WriteFile(p.Record, []byte(strings.Join(signalled, " ")), 0o600); err != nil {
			return retry.Permanent(err)
		}
		for _, pid := range running {
			_ = unix.Kill(pid, unix.SIGSTOP) // It may have ended.
		}
		return fmt.Errorf("the process %d of a pod doesn't stop", running[0])
	})
	return len(signalled), err
}

func isStopped(pid int) bool {
	threads, _ := procfs.AllThreads(pid) // A process that has ended has none.
	return !slices.ContainsFunc(threads, func(thread procfs.Proc) bool {
		stat, err := thread.Stat()
		return err == nil && !strings.Contains("TtZX", stat.State)
	})
}

// Users returns the processes that have one of the folders, or a part of one, mounted. It leaves out the mount
// namespaces of this process and of init.
func Users(dirs []string) (pids []int, err error) {
	places, err := placesOf(dirs)
	if err != nil {
		return nil, err
	}
	all, err := procfs.AllProcs()
	own, _ := os.Readlink("/proc/self/ns/mnt") // It has just been listed.
	host, _ := os.Readlink("/proc/1/ns/mnt")   // Only root may look.
	uses := map[string]bool{own: false, host: false}
	sort.Sort(all)
	for _, process := range all {
		namespace, gone := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", process.PID))
		if _, known := uses[namespace]; !known && gone == nil {
			mounts, gone := process.MountInfo()
			if gone != nil {
				continue
			}
			uses[namespace] = slices.ContainsFunc(mounts, func(m *procfs.MountInfo) bool {
				return slices.ContainsFunc(places, func(p place) bool {
					return m.MajorMinorVer == p.device && isIn(unescape(m.Root), p.path)
				})
			})
		}
		if uses[namespace] {
			pids = append(pids, process.PID)
		}
	}
	return pids, err
}

// place is a folder as its file system knows it, whatever it is mounted on.
type place struct{ device, path string }

func placesOf(dirs []string) (places []place, err error) {
	mounts, err := procfs.GetMounts()
	if err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		if dir, err = filepath.EvalSymlinks(dir); err != nil {
			return nil, err
		}
		found, longest := place{}, 0
		for _, m := range mounts {
			if point := unescape(m.MountPoint); isIn(dir, point) && len(point) >= longest {
				found, longest = place{m.MajorMinorVer, filepath.Join(unescape(m.Root), dir[len(point):])}, len(point)
			}
		}
		places = append(places, found)
	}
	return places, nil
}

func isIn(path, folder string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
