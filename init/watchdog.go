//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/boot"
)

const (
	watchdogDevice = "/dev/watchdog"
	// watchdogArg is the kernel argument with which a board sets the timeout, or "off".
	watchdogArg     = "monok8s.watchdog"
	watchdogTimeout = time.Minute
	// watchdogEnv passes the open device from the initramfs to the slot's init. Closing it would make the kernel log a
	// warning at every boot.
	watchdogEnv = "MONOK8S_WATCHDOG_FD"
)

// watchdog resets the board once PID 1 or the kernel has stopped running.
type watchdog struct {
	fd   int
	stop chan struct{}
}

// watchdogSeconds returns zero for no watchdog.
func watchdogSeconds(commandLine string) (int, error) {
	switch value := bootenv.KernelArg(commandLine, watchdogArg); value {
	case "":
		return int(watchdogTimeout.Seconds()), nil
	case "off":
		return 0, nil
	default:
		if timeout, err := time.ParseDuration(value); err == nil && timeout >= 5*time.Second {
			return int(timeout.Seconds()), nil
		}
		return int(watchdogTimeout.Seconds()), fmt.Errorf("%s=%s is neither off nor a time of at least 5s",
			watchdogArg, value)
	}
}

// startWatchdog arms the watchdog, if there is one, and notes that in record.
func (m *machine) startWatchdog(record *boot.Record) {
	w := armWatchdog(m.screen)
	m.watchdog.Store(w)
	record.Watchdog, record.WatchdogReset = w != nil, w.endedLastBoot()
	record.WatchdogInSoftware = w.inSoftware()
}

// armWatchdog returns nil if the board has none, or its driver isn't loaded yet.
func armWatchdog(s *screen) *watchdog {
	commandLine, _ := os.ReadFile("/proc/cmdline") // Without it, the default holds.
	seconds, err := watchdogSeconds(string(commandLine))
	s.warn("arming the watchdog", err)
	if seconds == 0 {
		return nil
	}
	fd, err := unix.Open(watchdogDevice, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENODEV) {
			s.warn("arming the watchdog", err)
		}
		return nil
	}
	// Opening the device starts the watchdog, so feed it even if setting the timeout fails.
	s.warn("setting the watchdog's timeout", unix.IoctlSetPointerInt(fd, unix.WDIOC_SETTIMEOUT, seconds))
	return feed(fd)
}

// inheritWatchdog returns nil unless the initramfs had armed one.
func inheritWatchdog() *watchdog {
	fd, err := strconv.Atoi(os.Getenv(watchdogEnv))
	if err != nil || os.Unsetenv(watchdogEnv) != nil {
		return nil
	}
	unix.CloseOnExec(fd)
	return feed(fd)
}

func feed(fd int) *watchdog {
	w, every := &watchdog{fd: fd, stop: make(chan struct{})}, time.Second
	if seconds, err := unix.IoctlGetUint32(fd, unix.WDIOC_GETTIMEOUT); err == nil && seconds > 0 {
		every = time.Duration(seconds) * time.Second / 6
	}
	go func() {
		for {
			_ = unix.IoctlWatchdogKeepalive(fd) // If that fails for long, the reset says so.
			select {
			case <-time.After(every):
			case <-w.stop:
				return
			}
		}
	}()
	return w
}

// endedLastBoot reports whether the watchdog reset the board. It reads a hardware flag that not every board has.
func (w *watchdog) endedLastBoot() bool {
	if w == nil {
		return false
	}
	flags, err := unix.IoctlGetUint32(w.fd, unix.WDIOC_GETBOOTSTATUS)
	return err == nil && flags&unix.WDIOF_CARDRESET != 0
}

// inSoftware reports whether the watchdog is softdog, a timer of the kernel that stops when the kernel does.
func (w *watchdog) inSoftware() bool {
	if w == nil {
		return false
	}
	info, err := unix.IoctlGetWatchdogInfo(w.fd)
	return err == nil && unix.ByteSliceToString(info.Identity[:]) == "Software Watchdog"
}

// keepAcrossExec keeps the device open for the program that PID 1 executes next.
func (w *watchdog) keepAcrossExec() error {
	if w == nil {
		return nil
	}
	_, err := unix.FcntlInt(uintptr(w.fd), unix.F_SETFD, 0)
	return errors.Join(err, os.Setenv(watchdogEnv, strconv.Itoa(w.fd)))
}

// stopFeeding stops feeding the watchdog. Before a reboot the watchdog stays armed, in case a driver hangs during it.
func (w *watchdog) stopFeeding(how ending) {
	if w == nil {
		return
	}
	close(w.stop)
	if how == poweroff {
		_, _ = unix.Write(w.fd, []byte("V")) // Some watchdogs can't be stopped.
		_ = unix.Close(w.fd)
	}
}
