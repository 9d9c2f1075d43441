//go:build linux

package pid1

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
)

// ending is how a boot ends: by a reboot or a power-off.
type ending struct {
	words   string
	command int
}

var (
	reboot   = ending{"rebooting", unix.LINUX_REBOOT_CMD_RESTART}
	poweroff = ending{"powering off", unix.LINUX_REBOOT_CMD_POWER_OFF}
)

const (
	// agentTime is how long the agent has to stop, unless it has asked for more time for its pods.
	agentTime   = 100 * time.Second
	termTime    = 5 * time.Second
	killTime    = 5 * time.Second
	syncTime    = 30 * time.Second
	unmountTime = 2 * time.Second
	// messageTime limits the printing of a message, because the console or the log's disk may be what hangs.
	messageTime = time.Second
)

// stage is one part of a shutdown. The next stage begins after limit, even if this one hasn't finished.
type stage struct {
	name  string
	limit time.Duration
	work  func() error
}

func runStages(s *screen, stages []stage) {
	for _, st := range stages {
		if err := begin(st.work).wait(st.limit); err != nil {
			_ = begin(func() error { s.warn(st.name, err); return nil }).wait(messageTime)
		}
	}
}

// shutDown stops everything, and reboots or powers off. PID 1 never ends in any other way.
func (m *machine) shutDown(how ending) {
	if m.reaper == nil {
		m.reaper = startReaper()
	}
	say := func(words string) func() error {
		return func() error { m.screen.say("monok8s: %s", words); return nil }
	}
	runStages(m.screen, []stage{
		{"printing", messageTime, say("shutting down")},
		{"stopping the agent", agentLimit(paths.StopTime), m.stopAgent},
		{"stopping processes", termTime, func() error { return m.signalAll(termTime, syscall.SIGTERM, syscall.SIGCONT) }},
		{"killing processes", killTime, func() error { return m.signalAll(killTime, syscall.SIGKILL) }},
		{"waiting for a driver", 5 * time.Second, m.stopDetection},
		{"setting the fan to full speed", 5 * time.Second, m.stopFan},
		{"saving the kernel's log", 5 * time.Second, m.closeKernelLog},
		// Sync the data partition first and by itself, because a pod's dead network volume can hang both an unmount
		// and a global sync.
		{"syncing data", syncTime, func() error { m.screen.closeLog(); return syncData() }},
		{"unmounting", 5 * unmountTime, unmountOthers},
		{"closing data", syncTime, closeData},
		{"syncing", 5 * time.Second, func() error { unix.Sync(); return nil }},
		{"printing", messageTime, func() error { defer drain(os.Stdout); return say(how.words)() }},
	})
	m.watchdog.Load().stopFeeding(how)
	for {
		m.screen.say("monok8s: %s failed: %v; it is safe to cut the power", how.words, unix.Reboot(how.command))
		time.Sleep(time.Minute)
	}
}

// agentLimit reads a file in memory, so it can't hang.
func agentLimit(file string) time.Duration {
	text, _ := os.ReadFile(file)                 // An agent without pods writes none.
	asked, _ := time.ParseDuration(string(text)) // As above.
	return max(agentTime, asked)
}

func (m *machine) stopAgent() error {
	if m.agent == nil {
		return nil
	}
	// This file tells the agent to stop the pods, which it doesn't do when it is only restarted.
	err := os.WriteFile(paths.ShuttingDown, nil, 0o644)
	m.agent.stop()
	<-m.agent.done
	return err
}

// signalAll signals every other process, and waits until PID 1 has no child left.
func (m *machine) signalAll(limit time.Duration, signals ...syscall.Signal) error {
	for _, console := range m.consoles {
		console.stop()
	}
	for _, signal := range signals {
		_ = syscall.Kill(-1, signal) // It fails only if there is nobody left.
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return retry.Every(10*time.Millisecond).Do(ctx, func() error {
		if m.reaper.reap() {
			return errors.New("some are still running")
		}
		return nil
	})
}

func syncData() error {
	err := durable.SyncFileSystem(paths.DataMount)
	if errors.Is(err, os.ErrNotExist) {
		return nil // This is the initramfs.
	}
	return err
}

// unmountOthers unmounts the user's own file systems. A busy one is not an error, because the data partition doesn't
// depend on it and the last sync covers it.
func unmountOthers() error {
	var errs []error
	for _, target := range unmountOrder(mountPoints()) {
		unmount := begin(func() error { _ = unix.Unmount(target, 0); return nil })
		if err := unmount.wait(unmountTime); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", target, err))
		}
	}
	return errors.Join(errs...)
}

// closeData remounts the data partition read-only. That leaves it clean even while other mounts of it remain.
func closeData() error {
	if !slices.Contains(mountPoints(), paths.DataMount) {
		return nil
	}
	return unix.Mount("", paths.DataMount, "", unix.MS_REMOUNT|unix.MS_RDONLY, "")
}

func mountPoints() []string {
	table, _ := os.ReadFile("/proc/self/mounts") // Without /proc, nothing else was mounted.
	return parseMountPoints(string(table))
}

func parseMountPoints(table string) (targets []string) {
	for line := range strings.Lines(table) {
		if fields := strings.Split(line, " "); len(fields) > 1 {
			targets = append(targets, unescapeOctal(fields[1]))
		}
	}
	return targets
}

// unescapeOctal decodes the kernel's escapes, such as \040 for a space. The kernel escapes every backslash too.
func unescapeOctal(field string) string {
	parts := strings.Split(field, `\`)
	for i, part := range parts[1:] {
		if code, err := strconv.ParseUint(part[:min(3, len(part))], 8, 8); err == nil {
			parts[i+1] = string([]byte{byte(code)}) + part[min(3, len(part)):]
		}
	}
	return strings.Join(parts, "")
}

// unmountOrder returns the mounts, newest first, except those that the rest of the shutdown needs.
func unmountOrder(targets []string) (order []string) {
	for _, target := range slices.Backward(targets) {
		early := slices.ContainsFunc(earlyMounts, func(m mount) bool { return m.target == target })
		if !early && target != "/" && target != paths.DataMount {
			order = append(order, target)
		}
	}
	return order
}

// drain waits until a serial line has sent all of its output.
func drain(tty *os.File) {
	_ = unix.IoctlSetInt(int(tty.Fd()), unix.TCSBRK, 1) // What isn't a terminal has nothing to drain.
}
