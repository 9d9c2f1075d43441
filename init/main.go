//go:build linux

// Package pid1 is a node's init. In the initramfs it opens the slot and hands
// over to the slot's own ctl. There it mounts the rest, keeps the agent and the
// console running, reaps orphans, and shuts down.
package pid1

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/upgrade"
)

// initramfsInit is the name under which the kernel starts us.
const initramfsInit = "/init"

// slotArgs is the command line with which we start again in the slot.
var slotArgs = []string{"ctl", "init"}

// readingTime keeps a fatal error on the screen, and a reboot loop slow.
const readingTime = 5 * time.Second

// partTime bounds the opening of the slot, and then the set-up. While one of
// them waits on the kernel, the watchdog is still fed.
const partTime = 10 * time.Minute

// IsInit reports whether this process was started to be a node's init. Being
// PID 1 isn't enough: so is any ctl command that runs as a container.
func IsInit() bool { return isInit(os.Getpid(), os.Args) }

func isInit(pid int, args []string) bool {
	return pid == 1 && len(args) > 0 && (args[0] == initramfsInit || slices.Equal(args, slotArgs))
}

// machine is what PID 1 has set going, and so what a shutdown must undo.
type machine struct {
	screen    *screen
	requests  <-chan os.Signal
	reaper    *reaper // nil until the set-up is over
	agent     *keeper
	console   *keeper
	kernelLog atomic.Pointer[kernelLog]
	// watchdog is set by a task that may outlast our patience.
	watchdog atomic.Pointer[watchdog]
}

// Main runs the node, and never returns. It panics unless IsInit.
func Main() {
	if !IsInit() {
		panic("pid1.Main outside PID 1")
	}
	m := &machine{screen: &screen{out: os.Stdout}, requests: catchSignals()}
	how, err := m.run()
	if err != nil {
		m.screen.say("monok8s: fatal: %v", err)
		if !errors.Is(err, upgrade.ErrTrialFailed) {
			time.Sleep(readingTime)
		}
		how = reboot
	}
	m.shutDown(how)
}

// run returns when the boot must end.
func (m *machine) run() (ending, error) {
	unix.Umask(0o022)
	if err := errors.Join(os.Setenv("PATH", paths.SearchPath), os.Setenv("HOME", "/root")); err != nil {
		return reboot, err
	}
	ignoreFlowControl(os.Stdout)
	if os.Args[0] == initramfsInit {
		return reboot, begin(m.enterSlot).wait(partTime + 5*time.Minute)
	}
	m.watchdog.Store(inheritWatchdog())
	record, err := boot.Read()
	if err != nil || record == nil {
		return reboot, cmp.Or(err, errors.New("the initramfs left no "+paths.BootRecord))
	}
	limit := partTime
	if !record.Trial {
		limit += prepareTime // With nothing to fall back on, a long check of data is worth the wait.
	}
	reason := func(err error) bootenv.Reason { return reasonFor(err, record.Slot) }
	if err := orGiveUp(record, limit, reason, func() error { return m.setUp(record) }); err != nil {
		return reboot, err
	}
	// The set-up runs its commands through os/exec, which waits for them
	// itself. A reaper started any sooner would take their exit statuses.
	m.reaper = startReaper()
	m.agent = keep("agent", m.reaper, m.screen, agentFiles)
	m.console = keep("console", m.reaper, m.screen, consoleFiles)
	select {
	case err := <-watchDeadline(record):
		return reboot, err
	case request := <-m.requests:
		if request == boot.PoweroffSignal {
			return poweroff, nil
		}
		return reboot, nil
	}
}

// catchSignals returns the requests to shut down, and disarms every other
// signal of which a Go program would die. Those are caught, because children
// would inherit their being ignored.
func catchSignals() <-chan os.Signal {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGILL, syscall.SIGTRAP,
		syscall.SIGABRT, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGPIPE, syscall.SIGSTKFLT, syscall.SIGSYS)
	requests := make(chan os.Signal, 1)
	signal.Notify(requests, boot.RebootSignal, boot.PoweroffSignal, syscall.SIGINT)
	// Ctrl-Alt-Del now sends INT, and no longer resets at once. A PID namespace refuses this.
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_CAD_OFF)
	return requests
}
