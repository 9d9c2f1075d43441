package command

import "syscall"

// diesWithParent makes a child exit with its parent, so that a killed agent's kubeadm doesn't run beside the next
// agent's.
func diesWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
