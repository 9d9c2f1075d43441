//go:build linux

// Package pid1 is a node's init. In the initramfs it opens the slot and hands
// over to the slot's own ctl. There it mounts the rest, keeps the agent and the
// console running, reaps orphans, and shuts down.
package pid1

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
)

// initramfsInit is the name under which the kernel starts us.
const initramfsInit = "/init"

// slotArgs is the command line with which we start again in the slot.
var slotArgs = []string{"ctl", "init"}

// readingTime keeps a fatal error on the screen, and a reboot loop slow.
const readingTime = 5 * time.Second

// IsInit reports whether this process was started to be a node's init. Being
// PID 1 isn't enough: so is any ctl command that runs as a container.
func IsInit() bool { return isInit(os.Getpid(), os.Args) }

func isInit(pid int, args []string) bool {
	return pid == 1 && len(args) > 0 && (args[0] == initramfsInit || slices.Equal(args, slotArgs))
}

// machine is what PID 1 has set going, and so what a shutdown must undo.
type machine struct {
	screen   *screen
	requests <-chan os.Signal
	reaper   *reaper // nil until the set-up is over
	agent    *keeper
	console  *keeper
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
		if !errors.Is(err, errTrialFailed) {
			time.Sleep(readingTime)
		}
		how = reboot
	}
	m.shutDown(how)
}

// run returns when the boot must end.
func (m *machine) run() (how ending, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v\n%s", cause, debug.Stack())
		}
	}()
	unix.Umask(0o022)
	if err := errors.Join(os.Setenv("PATH", paths.SearchPath), os.Setenv("HOME", "/root")); err != nil {
		return reboot, err
	}
	ignoreFlowControl(os.Stdout)
	if os.Args[0] == initramfsInit {
		return reboot, enterSlot(m.screen)
	}
	if err := setUp(m.screen); err != nil {
		return reboot, err
	}
	// The set-up runs its commands through os/exec, which waits for them
	// itself. A reaper started any sooner would take their exit statuses.
	m.reaper = startReaper()
	m.agent = keep("agent", m.reaper, m.screen, agentFiles)
	m.console = keep("console", m.reaper, m.screen, consoleFiles)
	if <-m.requests == boot.PoweroffSignal {
		return poweroff, nil
	}
	return reboot, nil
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
