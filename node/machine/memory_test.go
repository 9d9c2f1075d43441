//go:build linux

package machine_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/machine"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/status"
)

const cgroups = "/sys/fs/cgroup/"

// staticPod is the UID of a pod that the API server can't delete.
const staticPod = "static"

// crowded is a node whose cgroups are plain files.
type crowded struct {
	*nodetest.Machine
	host    *host.Host
	pids    int
	stalled time.Duration
	deleted chan string
	apiDown atomic.Bool
}

func newCrowded(t *testing.T) *crowded {
	c := &crowded{Machine: nodetest.Install(t, nodetest.Options{}), deleted: make(chan string, 1)}
	for _, group := range []string{"system", "kubepods", "kubepods/burstable"} {
		c.WriteFile(cgroups+group+"/memory.min", "0")
	}
	c.WriteFile("/proc/self/mountinfo", "")
	c.WriteFile("/proc/self/exe", "code")
	c.host = c.Host()
	return c
}

func (c *crowded) watch() {
	deletePod := func(_ context.Context, uid string) (bool, error) {
		if c.apiDown.Load() {
			return false, errors.New("connection refused")
		}
		if uid == staticPod {
			return false, nil
		}
		c.deleted <- uid
		return true, nil
	}
	(&machine.Memory{Host: c.host, NodeName: func() string { return "box" }, DeletePod: deletePod}).Watch()
	time.Sleep(1500 * time.Millisecond)
}

// addPod adds a pod with one container, whose name is also its UID. Its page cache is as large as its own memory.
func (c *crowded) addPod(class, namespace, name string, mib, oomScore int) (container string) {
	c.pids++
	pod := cgroups + "kubepods/" + class + "/pod" + name
	c.WriteFile(fmt.Sprintf("/var/log/pods/%s_%s_%[2]s/main/0.log", namespace, name), "")
	c.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", c.pids), fmt.Sprintln(oomScore))
	c.WriteFile(pod+"/memory.min", "0")
	for file, content := range map[string]string{
		"memory.min": "0", "cgroup.kill": "", "cgroup.procs": fmt.Sprintln(c.pids),
		"memory.current": fmt.Sprint(2 * mib << 20), "memory.stat": fmt.Sprintf("anon 1\nfile %d\nshmem 0\n", mib<<20),
	} {
		c.WriteFile(pod+"/main/"+file, content)
	}
	return pod + "/main"
}

// mount adds a file system with one file to a pod's emptyDir volumes, and returns the file's path.
func (c *crowded) mount(pod, volume, kind string) (file string) {
	folder := "/var/lib/kubelet/pods/" + pod + "/volumes/kubernetes.io~empty-dir/" + volume
	c.WriteFile("/proc/self/mountinfo", c.ReadFile("/proc/self/mountinfo")+"2 1 0:1 / "+folder+" rw - "+kind+" none rw\n")
	c.WriteFile(folder+"/data/file", "text")
	return folder + "/data/file"
}

// stall has a group wait for memory for a share of the next three seconds.
func (c *crowded) stall(group string, share float64) { c.stallFor(3, group, share) }

func (c *crowded) stallFor(seconds int, group string, share float64) {
	for range seconds {
		c.stalled += time.Duration(share * float64(time.Second))
		c.WriteFile(group+"/memory.pressure",
			fmt.Sprintf("some avg10=0.00 avg60=0.00 avg300=0.00 total=%d\nfull avg10=0.00\n", c.stalled.Microseconds()))
		time.Sleep(time.Second)
	}
}

func (c *crowded) killed(containers ...string) (killed []string) {
	for _, container := range containers {
		if c.ReadFile(container+"/cgroup.kill") == "1" {
			killed = append(killed, container)
		}
	}
	return killed
}

func TestThePodFurthestAboveItsRequestIsKilledWhenTheSystemStarves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		leak := c.addPod("besteffort", "default", "leak", 300, 1000)
		pods := []string{
			leak, c.addPod("burstable", "shop", "database", 600, 750), // It has asked for 500 MiB.
			c.addPod("burstable", "kube-system", "kube-apiserver-box", 700, -997),
		}
		c.watch()

		c.stall(cgroups+"system", 0.9)
		require.Empty(t, c.killed(pods...), "memory is available, so the stall has another cause")
		c.SetAvailableMemory(200)
		c.stall(cgroups+"system", 0.05)
		c.stall(cgroups+"kubepods/burstable/poddatabase", 0.9)
		require.Empty(t, c.killed(pods...), "only a user's pod waits")

		c.stall(cgroups+"kubepods/burstable/podkube-apiserver-box", 0)
		c.stall(cgroups+"kubepods/burstable/podkube-apiserver-box", 0.5)
		assert.Equal(t, []string{leak}, c.killed(pods...))
		assert.Empty(t, c.deleted)
		assert.Equal(t, status.ContainerKilled, c.host.Actions.All()[0].Reason)
		assert.Contains(t, strings.Join(c.host.Health.Problems(), ""), "a container of default/leak, which took 300.0 MiB")

		c.SetAvailableMemory(1000)
		time.Sleep(6 * time.Minute)
		assert.Empty(t, c.host.Health.Problems())
	})
}

func TestAPodThatFillsAVolumeInMemoryIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		cache, web := c.addPod("besteffort", "default", "cache", 1, 1000), c.addPod("besteffort", "default", "web", 100, 1000)
		c.WriteFile(cgroups+"kubepods/besteffort/podcache/memory.stat", fmt.Sprint("shmem ", 900<<20))
		c.watch()
		c.SetAvailableMemory(200)
		c.stall(cgroups+"system", 0.9)
		assert.Equal(t, []string{cache}, c.killed(cache, web))
		require.Len(t, c.deleted, 1)
		assert.Equal(t, "cache", <-c.deleted)
	})
}

func TestVolumesInMemoryAreEmptiedEvenIfTheKernelHasKilledTheirPodsContainer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		// All that is left of the pod is the process that holds its namespaces.
		sandbox, web := c.addPod("besteffort", "default", "cache", 1, -998), c.addPod("besteffort", "default", "web", 100, 1000)
		critical := c.addPod("burstable", "kube-system", "critical", 1, -997)
		c.WriteFile(sandbox+"/../memory.stat", fmt.Sprint("shmem ", 900<<20))
		c.WriteFile(critical+"/../memory.stat", fmt.Sprint("shmem ", 950<<20))
		full := c.mount("cache", "memory", "tmpfs")
		kept := []string{
			c.mount("web", "memory", "tmpfs"), c.mount("cache", "disk", "ext4"),
			c.mount("cache", "shared", "tmpfs"), c.mount("cache", "shared/server", "nfs"),
		}
		require.NoError(t, os.Symlink(c.host.Path(path.Dir(kept[0])), c.host.Path(path.Dir(full)+"/link")))
		c.watch()
		c.SetAvailableMemory(200)
		c.apiDown.Store(true)
		c.stall(cgroups+"system", 0.9)
		time.Sleep(time.Minute)
		require.FileExists(t, c.host.Path(full), "the pod may still run again")
		assert.Contains(t, strings.Join(c.host.Health.Problems(), ""), "deleting default/cache, which fills the memory")

		c.apiDown.Store(false)
		time.Sleep(time.Minute)
		assert.Empty(t, c.killed(sandbox, web, critical))
		require.Len(t, c.deleted, 1)
		assert.Equal(t, "cache", <-c.deleted)
		assert.NoDirExists(t, c.host.Path(path.Dir(full)))
		for _, file := range kept {
			assert.FileExists(t, c.host.Path(file))
		}
	})
}

func TestAStaticPodThatFillsAVolumeInMemoryIsKilledAndKeepsItsFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		static, file := c.addPod("besteffort", "default", staticPod, 1, 1000), c.mount(staticPod, "memory", "tmpfs")
		c.WriteFile(static+"/../memory.stat", fmt.Sprint("shmem ", 900<<20))
		c.watch()
		c.SetAvailableMemory(200)
		c.stall(cgroups+"system", 0.9)
		time.Sleep(time.Minute)
		assert.Equal(t, []string{static}, c.killed(static))
		assert.FileExists(t, c.host.Path(file), "the kubelet starts it again")
	})
}

func TestAPodWhoseSharedMemoryIsWithinItsRequestsIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		database, leak := c.addPod("burstable", "shop", "db", 50, 500), c.addPod("besteffort", "default", "leak", 300, 1000)
		sidecar := database + "/../exporter"
		c.WriteFile("/proc/99/oom_score_adj", "995")
		c.WriteFile(sidecar+"/cgroup.procs", "99")
		c.WriteFile(sidecar+"/cgroup.kill", "")
		c.WriteFile(database+"/../memory.stat", fmt.Sprint("shmem ", 800<<20))
		c.watch()
		c.SetAvailableMemory(200)
		c.stall(cgroups+"system", 0.9)
		assert.Equal(t, []string{leak}, c.killed(database, sidecar, leak))
		assert.Empty(t, c.deleted)
	})
}

func TestFilesThatAServiceLeftInMemoryAreNamedAndHideNoLeak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		const services = cgroups + "services"
		c.WriteFile(services+"/cgroup.kill", "")
		c.WriteFile(services+"/memory.current", fmt.Sprint(400<<20))
		c.WriteFile(services+"/memory.stat", fmt.Sprintf("file %d\nshmem %[1]d", 400<<20))
		c.watch()
		c.SetAvailableMemory(200)
		c.stall(cgroups+"system", 0.9)
		assert.Contains(t, strings.Join(c.host.Health.Problems(), ""), "spec.services has left 400.0 MiB in /tmp or /run")
		leak := c.addPod("besteffort", "default", "leak", 100, 1000)
		c.stall(cgroups+"system", 0.9)
		assert.Equal(t, []string{leak}, c.killed(leak, services))
	})
}

func TestAServiceThatLeaksIsKilledInPlaceOfAPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		const services = cgroups + "services"
		c.WriteFile(services+"/cgroup.kill", "")
		c.WriteFile(services+"/memory.current", fmt.Sprint(900<<20))
		pod := c.addPod("besteffort", "default", "web", 100, 1000)
		c.watch()
		c.SetAvailableMemory(200)
		c.stall(cgroups+"system", 0.9)
		assert.Equal(t, []string{services}, c.killed(pod, services))
		assert.Equal(t, "spec.services", c.host.Actions.All()[0].Subject)
	})
}

func TestANodeThatIsTooSmallSaysSoAndKillsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		modest := c.addPod("burstable", "shop", "database", 510, 750)
		c.SetAvailableMemory(100)
		c.watch()
		c.stall(cgroups+"system", 0.9)
		assert.Empty(t, c.killed(modest))
		require.Len(t, c.host.Health.Faults(), 1)
		assert.Contains(t, c.host.Health.Faults()[0].Detail, "no pod takes more than it asked for")
	})
}

func TestAnAppOnASmallNodeOutlivesBriefStallsButNotAMildOneThatLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		app := c.addPod("besteffort", "default", "app", 100, 1000)
		c.SetAvailableMemory(300)
		c.watch()
		for range 20 {
			c.stallFor(1, cgroups+"system", 1)
			c.stallFor(5, cgroups+"system", 0.02)
		}
		require.Empty(t, c.killed(app))
		assert.Empty(t, c.host.Health.Problems())

		c.stallFor(12, cgroups+"system", 0.3)
		assert.Equal(t, []string{app}, c.killed(app))
	})
}

func TestOneStallIsEnoughOnceTheSystemsReserveIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		leak := c.addPod("besteffort", "default", "leak", 900, 1000)
		c.SetAvailableMemory(200)
		c.watch()
		c.stallFor(1, cgroups+"system", 0.25)
		assert.Equal(t, []string{leak}, c.killed(leak))
	})
}

func TestTheAgentsCodeIsLockedInMemoryFromTheFirstShortage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		mappings := func() string {
			text, err := os.ReadFile("/proc/self/smaps")
			require.NoError(t, err)
			return string(text)
		}
		program := c.host.Path("/proc/self/exe")
		c.watch()
		require.NotContains(t, mappings(), program)

		c.SetAvailableMemory(500)
		time.Sleep(time.Minute)
		parts := strings.Split(mappings(), program)
		require.Len(t, parts, 2, "it is mapped once")
		assert.Contains(t, regexp.MustCompile("VmFlags:.*").FindString(parts[1]), " lo ")
	})
}

func TestAKernelThatCannotKillAGroupIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		require.NoError(t, os.Remove(c.host.Path(c.addPod("besteffort", "default", "leak", 900, 1000)+"/cgroup.kill")))
		c.SetAvailableMemory(200)
		c.watch()
		c.stall(cgroups+"system", 0.9)
		time.Sleep(time.Minute)
		assert.Empty(t, c.host.Actions.All())
		assert.Contains(t, strings.Join(c.host.Health.Problems(), ""), "killing a container that starves the node")
	})
}

func TestOnlyTheControlPlanesMemoryIsProtected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowded(t)
		c.watch()
		etcd := c.addPod("burstable", "kube-system", "etcd-box", 50, -997)
		other := c.addPod("burstable", "shop", "etcd-other", 50, 900)
		time.Sleep(11 * time.Second)
		for _, group := range []string{etcd, etcd + "/..", cgroups + "kubepods/burstable", cgroups + "kubepods"} {
			assert.Equal(t, fmt.Sprint(1000<<20), c.ReadFile(group+"/memory.min"), group)
		}
		assert.Equal(t, "0", c.ReadFile(other+"/memory.min"))
	})
}
