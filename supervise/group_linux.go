package supervise

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"monok8s.io/monok8s/internal/retry"
)

const (
	markVariable = "MONOK8S_RUN"
	// killTime limits the wait after KILL, which doesn't end a process that is stuck in a driver.
	killTime = 10 * time.Second
)

var groupPoll = retry.Backoff{First: 5 * time.Millisecond, Max: 100 * time.Millisecond}

// process is what /proc reports about a process.
type process struct {
	pid, group int
	started    uint64
	exited     bool
}

func readProcess(pid int) (process, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return process{}, err
	}
	// The name, in parentheses, may hold anything. proc_pid_stat(5) numbers
	// the field after it 3.
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
	if len(fields) < 20 {
		return process{}, fmt.Errorf("/proc/%d/stat is cut short", pid)
	}
	field := func(number int) string { return fields[number-3] }
	state, group, threads, started := field(3), field(5), field(20), field(22)
	// A zombie's other threads may still hold its files and ports.
	p := process{pid: pid, exited: (state == "Z" || state == "X") && (threads == "1" || threads == "0")}
	_, err = fmt.Sscan(group+" "+started, &p.group, &p.started)
	return p, err
}

// members lists the live processes in a group.
func members(group int) ([]process, error) {
	entries, err := os.ReadDir("/proc")
	var found []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// Getpgid avoids reading the stat files of all other processes.
		if its, err := syscall.Getpgid(pid); err != nil || its != group {
			continue
		}
		if p, err := readProcess(pid); err == nil && p.group == group && !p.exited {
			found = append(found, p)
		}
	}
	return found, err
}

// signal sends signals to p, and never to a process that has reused its pid: the handle is a pidfd, taken before the
// check.
func (p process) signal(signals ...syscall.Signal) {
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	if now, err := readProcess(p.pid); err == nil && now.started == p.started {
		for _, signal := range signals {
			_ = handle.Signal(signal) // It may exit at any time; the caller looks again.
		}
	}
	_ = handle.Release()
}

// owns reports whether the process group with the record's ID is still the recorded one.
func (r record) owns(group []process) bool {
	if leader, err := readProcess(r.PID); err == nil {
		return leader.started == r.Started
	}
	// The leader has exited, so look for the mark that its children inherited.
	return slices.ContainsFunc(group, func(p process) bool {
		return slices.Contains(p.environment(), markVariable+"="+r.Mark)
	})
}

// environment returns a process's environment. It retries, because the environment is empty during an exec.
func (p process) environment() []string {
	var data []byte
	backoff := retry.Backoff{First: groupPoll.First, Max: groupPoll.Max, Attempts: 6}
	_ = backoff.Do(context.Background(), func() (err error) {
		if data, err = os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.pid)); err == nil && len(data) == 0 {
			return io.EOF
		}
		return nil
	})
	return strings.Split(string(data), "\x00")
}

// end sends the recorded group TERM, then KILL, and waits until it is empty.
func (r record) end() error {
	group, err := members(r.PID)
	if err != nil || len(group) == 0 || !r.owns(group) {
		return err
	}
	for _, p := range group {
		p.signal(syscall.SIGTERM, syscall.SIGCONT)
	}
	if r.awaitEmpty(r.StopTimeout) == nil {
		return nil
	}
	return r.awaitEmpty(killTime, syscall.SIGKILL)
}

// awaitEmpty waits until the group is empty. It repeats the signals at each check, to reach newly forked processes.
func (r record) awaitEmpty(limit time.Duration, signals ...syscall.Signal) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return groupPoll.Do(ctx, func() error {
		group, err := members(r.PID)
		if err != nil || len(group) == 0 {
			return err
		}
		if leader, err := readProcess(r.PID); err == nil && leader.started != r.Started {
			return nil // The group is gone, and its ID has been reused.
		}
		for _, p := range group {
			p.signal(signals...)
		}
		return fmt.Errorf("process %d won't exit", group[0].pid)
	})
}
