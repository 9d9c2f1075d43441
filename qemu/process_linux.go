package qemu

import "syscall"

// processAttributes gives QEMU its own session, so that the terminal's Ctrl-C and hang-up don't reach it.
func processAttributes(killWithParent bool) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setsid: true}
	if killWithParent {
		attributes.Pdeathsig = syscall.SIGKILL
	}
	return attributes
}
