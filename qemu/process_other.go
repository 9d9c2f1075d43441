//go:build !linux

package qemu

import "syscall"

// processAttributes approximates KillWithParent: QEMU stays in this process's group, so it gets the terminal's
// signals.
func processAttributes(killWithParent bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: !killWithParent}
}
