// Package cgroup reads and changes a node's cgroups, which are of version 2.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/sysfs"
)

// Group is the folder of a cgroup.
type Group string

// Root returns the top group of the machine whose file system is at root.
func Root(root string) Group { return Group(filepath.Join(root, "/sys/fs/cgroup")) }

// The groups below the top one.
const (
	// System has init, the agent, the console, the runtime and the kubelet.
	System = "system"
	// Services has the programs of spec.services.
	Services = "services"
	// Pods is the kubelet's.
	Pods = "kubepods"
)

// Child returns a group below g, which need not exist.
func (g Group) Child(path ...string) Group {
	return Group(filepath.Join(string(g), filepath.Join(path...)))
}

// Children returns the groups directly below g.
func (g Group) Children() (children []Group) {
	entries, _ := os.ReadDir(string(g)) // A group may be removed at any time.
	for _, entry := range entries {
		if entry.IsDir() {
			children = append(children, g.Child(entry.Name()))
		}
	}
	return children
}

// Name returns the last part of the group's path.
func (g Group) Name() string { return filepath.Base(string(g)) }

// Has reports whether the group exists and has a file.
func (g Group) Has(file string) bool {
	_, err := os.Stat(filepath.Join(string(g), file))
	return err == nil
}

// Words returns the words of one of the group's files, or none if the group is gone.
func (g Group) Words(file string) []string {
	data, _ := os.ReadFile(filepath.Join(string(g), file))
	return strings.Fields(string(data))
}

// Set writes one of the group's files. It fails with fs.ErrNotExist if the kernel has no such file.
func (g Group) Set(file, value string) error {
	return sysfs.Write(filepath.Join(string(g), file), value)
}

// Protect keeps the kernel from taking the group's memory while it has no more than size bytes.
func (g Group) Protect(size int64) error { return g.Set("memory.min", strconv.FormatInt(size, 10)) }

// Add moves a process into the group, and sets its OOM score. Its later children inherit both.
func (g Group) Add(pid, oomScore int) error {
	return errors.Join(
		g.Set("cgroup.procs", strconv.Itoa(pid)),
		os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte(strconv.Itoa(oomScore)), 0o644),
	)
}

// Processes returns the IDs of the processes in the group and in those below it.
func (g Group) Processes() (pids []int) {
	for _, word := range g.Words("cgroup.procs") {
		if pid, err := strconv.Atoi(word); err == nil {
			pids = append(pids, pid)
		}
	}
	for _, child := range g.Children() {
		pids = append(pids, child.Processes()...)
	}
	return pids
}

// number returns the number in a word, or 0 if the list is too short.
func number(words []string, index int) int64 {
	if index >= len(words) {
		return 0
	}
	n, _ := strconv.ParseInt(strings.TrimPrefix(words[index], "total="), 10, 64) // The kernel prints a number.
	return n
}

// PinnedMemory returns the bytes that the group uses, less the cache of files that the kernel can read again.
func (g Group) PinnedMemory() int64 {
	return number(g.Words("memory.current"), 0) - g.memoryStat("file") + g.SharedMemory()
}

// SharedMemory returns the part of PinnedMemory that is in tmpfs files and the like, and so outlives the processes.
func (g Group) SharedMemory() int64 { return g.memoryStat("shmem") }

func (g Group) memoryStat(key string) int64 {
	stat := g.Words("memory.stat")
	return number(stat, slices.Index(stat, key)+1)
}

// MemoryStall returns for how long, in all, some process of the group has had to wait for memory. It is zero on a
// kernel without pressure stall information.
func (g Group) MemoryStall() time.Duration {
	const someTotal = 4 // as in "some avg10=0.00 avg60=0.00 avg300=0.00 total=0"
	return time.Duration(number(g.Words("memory.pressure"), someTotal)) * time.Microsecond
}
