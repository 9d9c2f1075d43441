//go:build linux

package pid1

import (
	"errors"
	"os"
	"slices"

	"monok8s.io/monok8s/internal/cgroup"
	"monok8s.io/monok8s/internal/reserve"
)

// systemOOMScore makes the kernel kill any pod before it kills a program of the system.
const systemOOMScore = -999

// protectSystem moves init, and so all that it starts, to a cgroup whose memory no pod can take. With the default
// weight, that group also gets at least as much of the CPU as a pod that asks for a whole one.
func protectSystem() error {
	top := cgroup.Root("/")
	// Only the kernel's own top group lacks a type. In a sandbox, the memory and the OOM killer are the host's.
	if top.Has("cgroup.type") || !slices.Contains(top.Words("cgroup.controllers"), "memory") {
		return nil
	}
	memory, err := reserve.ReadMemory("/")
	if err != nil {
		return err
	}
	system := top.Child(cgroup.System)
	return errors.Join(
		top.Set("cgroup.subtree_control", "+memory"),
		os.Mkdir(string(system), 0o755),
		os.Mkdir(string(top.Child(cgroup.Services)), 0o755),
		system.Protect(reserve.Machine{Memory: memory.Total}.SystemMemory()),
		system.Add(os.Getpid(), systemOOMScore),
	)
}
