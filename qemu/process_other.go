//go:build !linux

package qemu

import "syscall"

// processAttributes can only tether QEMU to the terminal here, by leaving it
// in this process's group.
func processAttributes(tethered bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: !tethered}
}
