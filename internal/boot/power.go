package boot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"monok8s.io/monok8s/internal/paths"
)

// These are the signals that PID 1 acts on. They are the same as BusyBox's, so its commands work too.
const (
	RebootSignal   = syscall.SIGTERM
	PoweroffSignal = syscall.SIGUSR2
)

// Reboot asks PID 1 to stop everything in order and reboot. It returns at once.
func Reboot() error { return ask(RebootSignal) }

// Poweroff asks PID 1 to stop everything in order and switch off. It returns at once.
func Poweroff() error { return ask(PoweroffSignal) }

func ask(signal syscall.Signal) error {
	// Another init gives these signals other meanings, and this may be a workstation.
	if _, err := os.Stat(paths.BootRecord); errors.Is(err, fs.ErrNotExist) {
		return errors.New("ctl is not this machine's init; use the system's own command")
	}
	if err := syscall.Kill(1, signal); err != nil {
		return fmt.Errorf("signalling PID 1: %w", err)
	}
	return nil
}
