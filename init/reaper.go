//go:build linux

package pid1

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// reaper waits for all children. Once it has started, PID 1 must start its own children through it, and not through
// os/exec.
type reaper struct {
	mu      sync.Mutex
	waiting map[int]*child
}

// child is a process that PID 1 started itself.
type child struct {
	pid    int
	done   chan struct{}
	status syscall.WaitStatus // set once done is closed
}

func startReaper() *reaper {
	r := &reaper{waiting: map[int]*child{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for ; ; <-exits {
			r.reap()
		}
	}()
	return r
}

// reap collects every child that has exited, and reports whether any is left.
func (r *reaper) reap() (left bool) {
	for {
		pid, err := r.reapOne()
		if pid <= 0 && !errors.Is(err, syscall.EINTR) {
			return !errors.Is(err, syscall.ECHILD)
		}
	}
}

func (r *reaper) reapOne() (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var status syscall.WaitStatus
	pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
	if c := r.waiting[pid]; c != nil {
		delete(r.waiting, pid)
		c.status = status
		close(c.done)
	}
	return pid, err
}

// start starts a child. It holds the lock across the fork, so that even a child that exits at once is known when it is
// reaped.
func (r *reaper) start(path string, args []string, attr *syscall.ProcAttr) (*child, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pid, err := syscall.ForkExec(path, args, attr)
	if err != nil {
		return nil, err
	}
	c := &child{pid: pid, done: make(chan struct{})}
	r.waiting[pid] = c
	return c, nil
}

// signal sends a signal to c. It does nothing once c is reaped, because the pid may have been reused.
func (r *reaper) signal(c *child, signal syscall.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting[c.pid] == c {
		_ = syscall.Kill(c.pid, signal) // An unreaped child of root's can always be signalled.
	}
}
