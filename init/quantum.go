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

// quantumArg is a board's way to ask for few switches between processes. An
// emulator drops its caches at each, and every Go program's monitor thread
// causes hundreds a second.
const quantumArg = "monok8s.quantum"

// maxQuantum is the longest time slice that the kernel grants.
const maxQuantum = 100 * time.Millisecond

// quantumOf returns zero if the command line names none.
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

// applyQuantum lets timers be late by the quantum, and threads run that long in
// one go. Every later process inherits both. Before Linux 6.12, only the first holds.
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
