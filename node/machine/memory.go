//go:build linux

package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/cgroup"
	"monok8s.io/monok8s/internal/reserve"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

const (
	memoryEvery, protectEvery = time.Second, 10 * time.Second
	// starvedShare is the part of its time that a protected group may wait for memory.
	starvedShare = 0.2
	// mostOverdue is how much longer than that share the groups may wait in all, while the system's reserve is still
	// available. On a small machine, the start of any program makes the others wait a moment.
	mostOverdue = time.Second
	// leastExcess keeps the node from killing a container whose memory would not help.
	leastExcess = 32 << 20
	// After a kill, the node waits for the kernel to free the memory, and then for the system to read its code again.
	calmTime = 5 * time.Second
	// deleteTime is how much longer it waits for the kubelet to remove a pod.
	deleteTime = 30 * time.Second
	// A shortage is a problem until this long after its last sign.
	shortageLasts = 5 * time.Minute
)

// Memory keeps pods from starving the system and the control plane of memory.
//
// The kernel kills only when it can free nothing else. Before that it drops the code of running programs, and reads it
// again, for minutes. The kubelet looks only every ten seconds, and is starved itself by then.
type Memory struct {
	Host     *host.Host
	NodeName func() string
	// DeletePod asks the API server to delete one of the node's pods, and reports whether that will never run again.
	DeletePod func(ctx context.Context, uid string) (ended bool, err error)

	// Only the task uses these.
	controlPlane []cgroup.Group
	protectedAt  time.Time
	protectErr   error
	locked       bool
	stalls       map[cgroup.Group]time.Duration
	measuredAt   time.Time
	overdue      time.Duration // the waiting beyond starvedShare, less what calmer times have made up for
	shortage     status.Fault
	shortAt      time.Time
	killedAt     time.Time
}

// Watch starts the task. It does nothing unless init has made the system's cgroup.
func (m *Memory) Watch() {
	if m.Host.Hosted() || m.Host.Release.Kubernetes == nil || !m.top().Child(cgroup.System).Has("memory.min") {
		return
	}
	m.Host.Tasks.StartLoop(tasks.Loop{
		Name: "guarding the memory", Run: m.check, Every: memoryEvery, Retry: retry.Every(memoryEvery),
	})
}

func (m *Memory) top() cgroup.Group { return cgroup.Root(m.Host.Root) }

func (m *Memory) check(context.Context) error {
	if time.Since(m.protectedAt) >= protectEvery {
		m.protectedAt, m.protectErr = time.Now(), m.protectControlPlane()
	}
	memory, err := reserve.ReadMemory(m.Host.Root)
	if err != nil {
		return err
	}
	// What is available includes the code of the programs that run, so trouble begins well above zero.
	if memory.Available > m.Host.Size.SystemMemory()+m.Host.Size.ControlPlaneMemory()/2 {
		m.stalls, m.overdue = nil, 0
	} else {
		m.whileShort(memory.Available)
	}
	if time.Since(m.shortAt) < shortageLasts {
		return m.shortage
	}
	return m.protectErr
}

// whileShort is the work of a check that finds little memory available.
func (m *Memory) whileShort(available int64) {
	if !m.locked {
		m.Host.Tasks.Report("locking ctl in memory", m.lockProgram())
	}
	if m.starved(available) && time.Since(m.killedAt) >= calmTime {
		m.shortage, m.shortAt = m.relieve(), time.Now()
	}
}

// lockProgram keeps all of ctl's code in memory for as long as the agent runs. The kernel drops the code that runs
// rarely first, and the code that ends a shortage would have to be read again at the worst time.
func (m *Memory) lockProgram() error {
	program, err := os.Open(m.Host.Path("/proc/self/exe"))
	if err != nil {
		return err
	}
	defer program.Close()
	info, err := program.Stat()
	if err != nil {
		return err
	}
	code, err := unix.Mmap(int(program.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	if err := unix.Mlock(code); err != nil {
		return errors.Join(err, unix.Munmap(code))
	}
	m.locked = true
	return nil
}

// protectControlPlane is repeated, because a pod gets a new cgroup whenever its manifest changes.
func (m *Memory) protectControlPlane() (err error) {
	pods := m.top().Child(cgroup.Pods)
	burstable, names := pods.Child("burstable"), podNames(m.Host.Root)
	m.controlPlane = slices.DeleteFunc(burstable.Children(), func(pod cgroup.Group) bool {
		name := names[strings.TrimPrefix(pod.Name(), "pod")]
		return !slices.ContainsFunc(state.StaticPods, func(own string) bool {
			return name == "kube-system/"+own+"-"+m.NodeName()
		})
	})
	if len(m.controlPlane) == 0 {
		return nil
	}
	// The kernel protects a group no more than its parent, and shares that among its children by what they use.
	groups := []cgroup.Group{pods, burstable}
	for _, pod := range m.controlPlane {
		groups = append(append(groups, pod), pod.Children()...)
	}
	for _, group := range groups {
		if failure := group.Protect(m.Host.Size.ControlPlaneMemory()); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// starved reports whether a protected group has waited too long for memory since the last call. A pod that only
// thrashes within its own limit harms nobody else, so the machine's own figure isn't used.
func (m *Memory) starved(available int64) bool {
	stalls, longest := map[cgroup.Group]time.Duration{}, time.Duration(0)
	for _, group := range append([]cgroup.Group{m.top().Child(cgroup.System)}, m.controlPlane...) {
		stalls[group] = group.MemoryStall()
		if before, known := m.stalls[group]; known {
			longest = max(longest, stalls[group]-before)
		}
	}
	excess := longest - time.Duration(starvedShare*float64(time.Since(m.measuredAt)))
	m.stalls, m.measuredAt, m.overdue = stalls, time.Now(), min(max(m.overdue+excess, 0), mostOverdue)
	return excess > 0 && (available < m.Host.Size.SystemMemory() || m.overdue == mostOverdue)
}

// relieve kills the container that is furthest above its request. The kubelet then treats it as one that has crashed.
// It returns what the status says of the shortage.
func (m *Memory) relieve() status.Fault {
	// The user's services count as one container that has asked for nothing. A kill frees none of their files in memory.
	services := m.top().Child(cgroup.Services)
	files := services.SharedMemory()
	used := services.PinnedMemory() - files
	candidates := append(m.containers(), container{groups: []cgroup.Group{services}, pinned: used, excess: used})
	worst := slices.MaxFunc(candidates, func(a, b container) int { return cmp.Compare(a.excess, b.excess) })
	if worst.excess < leastExcess {
		return blamelessShortage(files)
	}
	for _, group := range worst.groups {
		if err := group.Set("cgroup.kill", "1"); err != nil && group.Has("cgroup.procs") { // Otherwise it has just ended.
			return status.Fault{
				Area: status.AreaMemory, Advice: "delete the pod that takes the most memory",
				Detail: "the node is short of memory, and killing a container that starves the node failed: " + err.Error(),
			}
		}
	}
	m.killedAt, m.overdue = time.Now(), 0
	subject := cmp.Or(podNames(m.Host.Root)[worst.podUID], worst.podUID)
	killed, advice := "a container of "+subject, "give that pod a memory request and a limit"
	if worst.wholePod {
		// The kill frees nothing of a volume in memory, and a starved kubelet takes minutes to remove a pod.
		killed, advice = "the pod "+subject, "give its volumes in memory a sizeLimit"
		m.killedAt = m.killedAt.Add(deleteTime)
		m.Host.Tasks.Start("deleting "+subject+", which fills the memory", func(ctx context.Context) error {
			if ended, err := m.DeletePod(ctx, worst.podUID); !ended {
				return err // The pod may run again, and needs its files then.
			}
			return m.emptyMemoryVolumes(worst.podUID)
		})
	} else if worst.podUID == "" {
		subject, killed, advice = "spec.services", "the programs of spec.services", "run the one that leaks as a pod with a limit"
	}
	detail := fmt.Sprintf("the node ran short of memory, and killed %s, which took %s", killed, text.Bytes(worst.pinned))
	_ = m.Host.Act(status.ContainerKilled, subject, "%s", detail) // Act reports its own failure.
	return status.Fault{Area: status.AreaMemory, Warning: true, Detail: detail, Advice: advice}
}

// blamelessShortage explains a shortage that no kill would help. files is what the user's services have left in memory.
func blamelessShortage(files int64) status.Fault {
	if files >= leastExcess {
		return status.Fault{
			Area: status.AreaMemory, Advice: "have the services write to /var, and reboot",
			Detail: fmt.Sprintf("the node is short of memory, and spec.services has left %s in /tmp or /run", text.Bytes(files)),
		}
	}
	return status.Fault{
		Area: status.AreaMemory, Detail: "the node's own programs wait for memory, and no pod takes more than it asked for",
		Advice: "run fewer pods or services on this node, or give it more memory",
	}
}
