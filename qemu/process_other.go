//go:build !linux

package qemu

import "syscall"

// processAttributes can only tether QEMU to the terminal here, by leaving it
// in this process's group.
func processAttributes(killWithParent bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: !killWithParent}
}
