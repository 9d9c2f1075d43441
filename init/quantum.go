//go:build linux

package pid1

import (
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"monok8s.io/monok8s/bootenv"
)

// quantumArg is the kernel argument with which a board asks for fewer context switches. An emulator drops its caches
// at each switch, and every Go program's monitor thread causes hundreds per second.
const quantumArg = "monok8s.quantum"

// maxQuantum is the longest time slice that the kernel grants.
const maxQuantum = 100 * time.Millisecond

// quantumOf returns the quantum on the kernel's command line, or zero.
func quantumOf(commandLine string) (time.Duration, error) {
	value := bootenv.KernelArg(commandLine, quantumArg)
	if value == "" {
		return 0, nil
	}
	quantum, err := time.ParseDuration(value)
	if err != nil || quantum < 0 || quantum > maxQuantum {
		return 0, fmt.Errorf("%s=%s is not a time of up to %s; try 10ms", quantumArg, value, maxQuantum)
	}
	return quantum, nil
}

// applyQuantum sets the timer slack and the scheduler's time slice to the quantum. Every later process inherits both.
// Before Linux 6.12, only the timer slack has an effect.
func applyQuantum() error {
	commandLine, err := os.ReadFile("/proc/cmdline")
	if err != nil {
		return err
	}
	quantum, err := quantumOf(string(commandLine))
	if quantum == 0 {
		return err
	}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(quantum), 0); errno != 0 {
		return errno
	}
	slice := &unix.SchedAttr{Size: unix.SizeofSchedAttr, Runtime: uint64(quantum)}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_SCHED_SETATTR, 0, uintptr(unsafe.Pointer(slice)), 0); errno != 0 {
		return errno
	}
	return nil
}
