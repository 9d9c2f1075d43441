//go:build linux

// Package pid1 is a node's init. In the initramfs it opens the slot and hands
// over to the slot's own ctl. There it mounts the rest, keeps the agent
// running, offers the console, reaps orphans, and shuts down.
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
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/upgrade"
)

// initramfsInit is the name under which the kernel starts this program.
const initramfsInit = "/init"

// slotArgs is the command line with which init executes itself again in the slot.
var slotArgs = []string{"ctl", "init"}

// readingTime keeps a fatal error on the screen, and slows down a reboot loop.
const readingTime = 5 * time.Second

// partTime limits the opening of the slot, and then the set-up. The watchdog can't do that, because it is still fed
// while one of them is blocked in the kernel.
const partTime = 10 * time.Minute

// IsInit reports whether this process was started as a node's init. Being PID 1 isn't enough, because any ctl command
// that runs as a container is PID 1 too.
func IsInit() bool { return isInit(os.Getpid(), os.Args) }

func isInit(pid int, args []string) bool {
	return pid == 1 && len(args) > 0 && (args[0] == initramfsInit || slices.Equal(args, slotArgs))
}

// machine holds what PID 1 has started, and so what a shutdown must stop.
type machine struct {
	screen    *screen
	requests  <-chan os.Signal
	reaper    *reaper // nil until the set-up is over
	agent     *restarter
	consoles  []*restarter
	kernelLog atomic.Pointer[kernelLog]
	// watchdog is atomic because the task that sets it may still run after its timeout.
	watchdog atomic.Pointer[watchdog]
	// detection loads the drivers of new devices. It is atomic for the same reason.
	detection atomic.Pointer[loop]
	fan       *loop
}

// Main runs the node, and never returns. It panics unless IsInit.
func Main() {
	if !IsInit() {
		panic("pid1.Main outside PID 1")
	}
	m := &machine{screen: &screen{out: os.Stdout}, requests: catchSignals()}
	how, err := m.run()
	if errors.Is(err, disk.ErrRenamed) {
		m.screen.say("monok8s: rebooting once: %v", err)
	} else if err != nil {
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
	m.screen.addTerminals()
	m.startFan()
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
	// The set-up runs commands through os/exec, which waits for them itself. An earlier reaper would take their exit
	// statuses.
	m.reaper = startReaper()
	agent := ctlCommand{name: "agent", setStdio: agentFiles, watch: m.watchAgent(record)}
	m.agent = keepRunning(agent, m.reaper, m.screen)
	m.consoles = []*restarter{keepRunning(consoleOn(os.Stdin, os.Stdout), m.reaper, m.screen)}
	for _, tty := range m.screen.otherTerminals() {
		m.consoles = append(m.consoles, keepRunning(consoleOn(tty, tty), m.reaper, m.screen))
	}
	select {
	case err := <-watchDeadline(record):
		return reboot, err
	case <-watchPowerButton():
		m.screen.say("monok8s: the power button was pressed")
		return poweroff, nil
	case request := <-m.requests:
		if request == boot.PoweroffSignal {
			return poweroff, nil
		}
		return reboot, nil
	}
}

// catchSignals returns the requests to shut down, and catches every other signal that would kill a Go program. It
// doesn't ignore them, because children would inherit that.
func catchSignals() <-chan os.Signal {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGILL, syscall.SIGTRAP,
		syscall.SIGABRT, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGPIPE, syscall.SIGSTKFLT, syscall.SIGSYS)
	requests := make(chan os.Signal, 1)
	signal.Notify(requests, boot.RebootSignal, boot.PoweroffSignal, syscall.SIGINT)
	// Make Ctrl-Alt-Del send INT instead of resetting at once. This fails in a PID namespace.
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_CAD_OFF)
	return requests
}
