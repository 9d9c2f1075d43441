//go:build linux

package machine_test

import (
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/machine"
	"monok8s.io/monok8s/node/nodetest"
)

func ntp() []string { return []string{"192.0.2.123"} }

func TestTheClockIsSetOnceAServerAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := nodetest.Install(t, nodetest.Options{WithoutKubernetes: true})
		m.Kernel.ClockOffset.Store(int64(time.Hour))
		m.Fail("ask time", errors.New("no answer"))
		h := m.Host()
		require.NoError(t, (&machine.Clock{Host: h, Linux: m.Kernel, Servers: ntp}).Set(t.Context()))
		time.Sleep(10 * time.Minute)
		assert.Empty(t, m.Take("correct", "write RTC"), "no server has confirmed the time")
		assert.FileExists(t, m.Path(paths.Clock))
		assert.Empty(t, h.Health.Problems())

		m.Fail("ask time", nil)
		time.Sleep(3 * time.Minute)
		assert.Equal(t, []string{"correct clock 1h0m0s", "write RTC"}, m.Take("correct", "write RTC"))
		time.Sleep(time.Hour)
		assert.Len(t, m.Take("ask time"), 4)
	})
}

func TestAClockThatCanNotBeSetIsAProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := nodetest.Install(t, nodetest.Options{WithoutKubernetes: true})
		m.Fail("correct clock", os.ErrPermission)
		h := m.Host()
		require.NoError(t, (&machine.Clock{Host: h, Linux: m.Kernel, Servers: ntp}).Set(t.Context()))
		synctest.Wait()
		assert.Equal(t, []string{"correcting the clock: permission denied"}, h.Health.Problems())
	})
}

func TestABrokenHardwareClockIsAProblemAndIsSeldomTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := nodetest.Install(t, nodetest.Options{WithoutKubernetes: true})
		m.Fail("write RTC", errors.New("input/output error"))
		h := m.Host()
		require.NoError(t, (&machine.Clock{Host: h, Linux: m.Kernel, Servers: ntp}).Set(t.Context()))
		time.Sleep(24 * time.Hour)
		assert.Equal(t, []string{"saving the time: input/output error"}, h.Health.Problems())
		assert.Less(t, len(m.Take("write RTC")), 40)
	})
}

func TestTheClockOfAnotherInitIsLeftAlone(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{WithoutKubernetes: true})
	clock := &machine.Clock{Host: m.HostedHost(""), Linux: m.Kernel, Servers: ntp}
	require.NoError(t, clock.Set(t.Context()))
	require.NoError(t, clock.Stop())
	assert.Empty(t, m.Take("ask time"))
	assert.NoFileExists(t, m.Path(paths.Clock))
}

func TestAMissingDiskIsCoveredUntilItAppears(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{
		WithoutKubernetes: true, Spec: "disks: [{device: /dev/sdb, mountPoint: /mnt/video}]\nwritablePaths: [/srv/app]",
	})
	// Each call stands for a new agent, which knows only what the last has left in files.
	mount := func() error { return (&machine.Storage{Host: m.Host(), Linux: m.Kernel}).Mount(t.Context()) }
	m.Fail("prepare", errors.New("no such disk"))
	assert.EqualError(t, mount(), "mounting /mnt/video: no such disk")
	assert.Equal(t, []string{"mount tmpfs on /mnt/video", "mount /data/srv/app on /srv/app"}, m.Take("mount", "unmount"))

	m.Fail("prepare", nil)
	require.NoError(t, mount())
	assert.Equal(t, []string{"unmount /mnt/video", "mount /dev/sdb on /mnt/video"}, m.Take("mount", "unmount"))

	m.Apply("writablePaths: [/srv/app]")
	require.NoError(t, mount())
	assert.Equal(t, []string{"unmount /mnt/video"}, m.Take("mount", "unmount"))
}

func TestNothingIsStoredWithoutTheDataPartition(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{WithoutKubernetes: true})
	info := m.Info()
	info.Boot.DataError = "bad superblock"
	assert.ErrorContains(t, (&machine.Storage{Host: m.HostWith(info)}).CheckData(t.Context()), "bad superblock")
}

func TestAnotherInitMustHaveCgroupV2(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{WithoutKubernetes: true})
	kernel := machine.Kernel{Host: m.HostedHost(""), Linux: m.Kernel}
	assert.ErrorContains(t, kernel.PrepareHost(t.Context()), "is not cgroup v2")
	m.WriteFile("/sys/fs/cgroup/cgroup.controllers", "cpu memory")
	require.NoError(t, kernel.PrepareHost(t.Context()))
	assert.Len(t, m.Take("mount"), 1)
}
