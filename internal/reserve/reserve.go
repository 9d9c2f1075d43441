// Package reserve decides how much of a machine is held back from its pods.
package reserve

import (
	"cmp"
	"errors"
	"path/filepath"

	"github.com/prometheus/procfs"
)

const mib, gib = 1 << 20, 1 << 30

// Machine is the size of a machine. Memory is in bytes.
type Machine struct {
	Memory int64
	CPUs   int
}

// Memory is the state of a machine's memory, in bytes.
type Memory struct{ Total, Available int64 }

// ReadMemory returns the memory of the machine whose file system is at root.
func ReadMemory(root string) (Memory, error) {
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return Memory{}, err
	}
	info, err := proc.Meminfo()
	if err != nil || info.MemTotalBytes == nil || info.MemAvailableBytes == nil {
		return Memory{}, cmp.Or(err, errors.New("the kernel doesn't say how much memory is available"))
	}
	return Memory{Total: int64(*info.MemTotalBytes), Available: int64(*info.MemAvailableBytes)}, nil
}

// The reserves that don't depend on the machine.
const (
	// PIDs is how many processes and threads are held back.
	PIDs = 1000
	// Disk is the most that is held back on the data partition, in bytes.
	Disk = 256 * mib
)

// SystemMemory is held back for init, the agent, the runtime, the kubelet and the kernel. A larger machine has more
// pods for them to look after.
func (m Machine) SystemMemory() int64 { return wholeMiB(min(160*mib+m.Memory/25, gib)) }

// ControlPlaneMemory is the most that the kernel leaves to the control plane's pods while other pods need memory.
func (m Machine) ControlPlaneMemory() int64 { return wholeMiB(min(m.Memory/2, 2*gib)) }

// MilliCPUs is held back from the sum of the pods' requests.
func (m Machine) MilliCPUs() int { return 50 + 10*m.CPUs }

// PodPIDs is how many processes and threads one pod may have: about a quarter of what the kernel allows in all.
func (m Machine) PodPIDs() int64 { return min(2*(m.Memory/mib), 65536) }

func wholeMiB(size int64) int64 { return size / mib * mib }
