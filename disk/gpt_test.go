package disk_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/disk"
)

func TestSgdiskAgreesWithTheTable(t *testing.T) {
	l := install(t, disk.InstallOptions{})
	assert.Contains(t, tool(t, "sgdisk", "--verify", l.Path), "No problems found")
	listing := regexp.MustCompile(` +`).ReplaceAllString(tool(t, "sgdisk", "--print", l.Path), " ")
	assert.Contains(t, listing, "holds up to 8 entries")
	assert.Contains(t, listing, `
 1 65536 196607 64.0 MiB 0700 boot
 2 196608 229375 16.0 MiB FFFF bootstate
 3 229376 2326527 1024.0 MiB 8300 slot-a
 4 2326528 4423679 1024.0 MiB 8300 slot-b
 5 4423680 16775167 5.9 GiB 8300 data
`)
	assert.Equal(t, disk.Partition{Number: 4, Offset: 1136 * mib, Size: 1024 * mib}, l.SlotB)
}

func TestTableKeepsItsFormat(t *testing.T) {
	f, err := os.Create(t.TempDir() + "/disk.img")
	require.NoError(t, err)
	defer f.Close()
	require.NoError(t, disk.WriteFixedTable(f, 8<<30))
	assert.Equal(t, readFile(t, "testdata/table-1.bin"), readAt(t, f.Name(), 0, 4096))
}

func TestDamagedTableFallsBackOnItsBackup(t *testing.T) {
	for _, at := range []int64{512, 512 + 40, 1024 + 32} {
		l := install(t, disk.InstallOptions{})
		writeAt(t, l.Path, at, []byte("torn"))
		got, err := disk.Read(l.Path)
		require.NoError(t, err)
		assert.Equal(t, l, got)
	}
}

func TestAnotherSystemsDiskIsNotOurs(t *testing.T) {
	path := t.TempDir() + "/disk.img"
	writeAt(t, path, 0, nil)
	_, err := disk.Read(path)
	assert.ErrorContains(t, err, "not a monok8s disk: it has no GPT")

	require.NoError(t, os.Truncate(path, 64*mib))
	tool(t, "sgdisk", "--new=1:0:0", path)
	_, err = disk.Read(path)
	assert.ErrorContains(t, err, `partition 1 is not named "boot"`)
}
