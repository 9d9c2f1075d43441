package qemu

import "syscall"

// processAttributes gives QEMU a session of its own, out of reach of the
// terminal's Ctrl-C and hang-up.
func processAttributes(killWithParent bool) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setsid: true}
	if killWithParent {
		attributes.Pdeathsig = syscall.SIGKILL
	}
	return attributes
}
