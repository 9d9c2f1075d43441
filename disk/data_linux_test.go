package disk_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/disk"
)

// withDataDevice lets a file stand for the partition's device, which takes root to make.
func withDataDevice(t *testing.T, l disk.Layout) disk.Layout {
	l.Data.Device = t.TempDir() + "/data"
	writeAt(t, l.Data.Device, 16*mib-1, []byte{0})
	return l
}

func prepare(t *testing.T, l disk.Layout) disk.Layout {
	t.Helper()
	l, err := l.PrepareData(t.Context(), disk.DataOptions{})
	require.NoError(t, err)
	return l
}

func TestDataIsFormattedOnceForEachInstall(t *testing.T) {
	l := prepare(t, withDataDevice(t, install(t, disk.InstallOptions{})))
	tool(t, "debugfs", "-w", "-R", "mkdir precious", l.Data.Device)
	before, err := os.Stat(l.Path)
	require.NoError(t, err)

	prepare(t, l)
	assert.Contains(t, tool(t, "debugfs", "-R", "ls", l.Data.Device), "precious")
	after, err := os.Stat(l.Path)
	require.NoError(t, err)
	assert.Equal(t, before.ModTime(), after.ModTime(), "an ordinary boot writes no table")

	install(t, disk.InstallOptions{Disk: l.Path})
	prepare(t, l)
	assert.NotContains(t, tool(t, "debugfs", "-R", "ls", l.Data.Device), "precious")
}

func TestFormatThatDidntFinishIsDoneAgain(t *testing.T) {
	l := withDataDevice(t, install(t, disk.InstallOptions{}))
	require.NoError(t, os.Truncate(l.Data.Device, 8192))
	_, err := l.PrepareData(t.Context(), disk.DataOptions{})
	require.ErrorContains(t, err, "format the data partition")

	require.NoError(t, os.Truncate(l.Data.Device, 16*mib))
	tool(t, "e2fsck", "-fn", prepare(t, l).Data.Device)
}

func TestDamagedDataIsRepairedOrLeftButNeverFormatted(t *testing.T) {
	l := prepare(t, withDataDevice(t, install(t, disk.InstallOptions{})))
	tool(t, "debugfs", "-w", "-R", "mkdir precious", l.Data.Device)
	tool(t, "debugfs", "-w", "-R", "set_inode_field precious links_count 7", l.Data.Device)
	tool(t, "debugfs", "-w", "-R", "set_super_value state 0", l.Data.Device)
	tool(t, "e2fsck", "-fn", prepare(t, l).Data.Device)

	writeAt(t, l.Data.Device, 0, make([]byte, mib))
	_, err := l.PrepareData(t.Context(), disk.DataOptions{})
	assert.ErrorContains(t, err, "was not formatted")
	assert.Equal(t, make([]byte, 4096), readAt(t, l.Data.Device, 0, 4096))
}

func TestSuperblockTornByAPowerCutIsRepaired(t *testing.T) {
	for _, sector := range []int64{1024, 1536} {
		l := prepare(t, withDataDevice(t, install(t, disk.InstallOptions{})))
		whole := readAt(t, l.Data.Device, 1024, 1024)
		assert.Equal(t, whole, readAt(t, prepare(t, l).Data.Device, 1024, 1024), "a whole one is left alone")
		tool(t, "debugfs", "-w", "-R", "mkdir precious", l.Data.Device)
		writeAt(t, l.Data.Device, sector, whole[sector-1024:][:512])
		tool(t, "e2fsck", "-fn", prepare(t, l).Data.Device)
		assert.Contains(t, tool(t, "debugfs", "-R", "ls", l.Data.Device), "precious")
	}
}

func TestImageCopiedToALargerDiskGrows(t *testing.T) {
	l := withDataDevice(t, install(t, disk.InstallOptions{}))
	require.NoError(t, os.Truncate(l.Path, 9<<30))
	assert.Equal(t, l.Data.Size+1<<30, prepare(t, l).Data.Size)
	assert.Contains(t, tool(t, "sgdisk", "--verify", l.Path), "No problems found")
}

func TestDataDoesntGrowOverAUsersPartition(t *testing.T) {
	l := withDataDevice(t, install(t, disk.InstallOptions{}))
	require.NoError(t, os.Truncate(l.Path, 9<<30))
	tool(t, "sgdisk", "--move-second-header", "--new=6:8G:+10M", l.Path)
	require.NoError(t, os.Truncate(l.Path, 10<<30))
	assert.Equal(t, l, prepare(t, l))
	assert.Contains(t, tool(t, "sgdisk", "--verify", l.Path), "No problems found")
}

func TestTornTableIsRepaired(t *testing.T) {
	l := withDataDevice(t, install(t, disk.InstallOptions{}))
	whole := readAt(t, l.Path, 0, 4096)
	writeAt(t, l.Path, 0, make([]byte, 4096))
	prepare(t, l)
	assert.Equal(t, whole, readAt(t, l.Path, 0, 4096))
}

func TestBootDiskIsDistinguishedFromAnotherNodes(t *testing.T) {
	ours, other := install(t, disk.InstallOptions{}), install(t, disk.InstallOptions{})
	blank := t.TempDir() + "/blank"
	writeAt(t, blank, mib, []byte{0})
	all := []string{blank, other.Path, ours.Path}
	for _, option := range []string{"--print", "--info=2"} {
		id := regexp.MustCompile(`(?:\(GUID\)|unique GUID): (\S+)`).FindStringSubmatch(tool(t, "sgdisk", option, ours.Path))[1]
		got, err := disk.Choose(all, "panic=5 monok8s.disk="+id+"\n")
		require.NoError(t, err)
		assert.Equal(t, ours, got)
		_, err = disk.Choose(all[:2], "monok8s.disk="+id)
		assert.ErrorContains(t, err, "is a monok8s disk, but not")
	}
	got, err := disk.Choose(all[:2], "")
	require.NoError(t, err)
	assert.Equal(t, other, got)
	_, err = disk.Choose(all, "")
	assert.ErrorContains(t, err, "remove one")
}

func TestImageOfARunningMachineIsRefused(t *testing.T) {
	l := install(t, disk.InstallOptions{})
	f, err := os.Open(l.Path)
	require.NoError(t, err)
	defer f.Close()
	// This is how QEMU marks an image that it has open.
	require.NoError(t, unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: 100, Len: 1}))
	assert.ErrorContains(t, disk.Install(t.Context(), disk.InstallOptions{Disk: l.Path}), "in use")
}

func TestDataGetsQuotasWhenItIsNewOrWhenAskedAfterACommit(t *testing.T) {
	boot := func(l disk.Layout, options disk.DataOptions) bool {
		_, err := l.PrepareData(t.Context(), options)
		require.NoError(t, err)
		tool(t, "e2fsck", "-fn", l.Data.Device)
		return l.HasQuotas()
	}
	able := disk.DataOptions{Quotas: true}
	assert.True(t, boot(withDataDevice(t, install(t, disk.InstallOptions{})), able))

	l := prepare(t, withDataDevice(t, install(t, disk.InstallOptions{})))
	tool(t, "debugfs", "-w", "-R", "mkdir precious", l.Data.Device)
	assert.False(t, boot(l, able) || l.NeedsQuotas(), "nobody has asked")
	require.NoError(t, l.OrderQuotas())
	assert.True(t, l.NeedsQuotas())
	assert.False(t, boot(l, disk.DataOptions{Quotas: true, MayFallBack: true}))
	assert.False(t, boot(l, disk.DataOptions{}))

	// A power cut in tune2fs has left blocks and an inode that nothing refers to.
	tool(t, "debugfs", "-w", "-R", "setb 4000 3", l.Data.Device)
	tool(t, "debugfs", "-w", "-R", "seti <40>", l.Data.Device)
	assert.True(t, boot(l, able))
	assert.Contains(t, tool(t, "debugfs", "-R", "ls", l.Data.Device), "precious")
}

func TestQuotasThatCanNotBeAddedAreNotTriedAtEveryBoot(t *testing.T) {
	l := prepare(t, withDataDevice(t, install(t, disk.InstallOptions{})))
	tool(t, "mke2fs", "-q", "-F", "-t", "ext4", "-I", "128", l.Data.Device) // Its inodes have no room for a project.
	require.NoError(t, l.OrderQuotas())
	_, err := l.PrepareData(t.Context(), disk.DataOptions{Quotas: true})
	require.NoError(t, err)
	assert.ErrorIs(t, l.OrderQuotas(), disk.ErrQuotasFailed)
	assert.False(t, l.NeedsQuotas(), "the way back is open")
	require.NoError(t, l.CancelQuotas())
	assert.NoError(t, l.OrderQuotas())
}
