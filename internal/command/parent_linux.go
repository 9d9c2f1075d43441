package command

import "syscall"

// diesWithParent keeps a killed agent's kubeadm from running on beside its
// successor's.
func diesWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
