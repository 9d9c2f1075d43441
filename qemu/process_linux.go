package qemu

import "syscall"

// processAttributes gives QEMU a session of its own, out of reach of the
// terminal's Ctrl-C and hang-up.
func processAttributes(tethered bool) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setsid: true}
	if tethered {
		attributes.Pdeathsig = syscall.SIGKILL
	}
	return attributes
}
