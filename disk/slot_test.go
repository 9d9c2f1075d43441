package disk_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/command"
)

// bareExt4 has only the superblock's size and magic, which never vary with mke2fs's version.
func bareExt4(t *testing.T, blocks uint16) string {
	path := t.TempDir() + "/slot"
	writeAt(t, path, 1024+0x4, []byte{byte(blocks), byte(blocks >> 8)})
	writeAt(t, path, 1024+0x18, []byte{2})
	writeAt(t, path, 1024+0x38, []byte{0x53, 0xef})
	writeAt(t, path, int64(blocks)*4096-4, []byte("last"))
	return path
}

func TestVeritysetupAcceptsTreesOfEveryDepth(t *testing.T) {
	for _, blocks := range []uint16{2, 128, 129, 128*128 + 1} {
		path := bareExt4(t, blocks)
		m, err := disk.SealSlot(path, disktest.Manifest("v1.36.3"), nil)
		require.NoError(t, err)
		tool(t, "veritysetup", "verify", "--no-superblock", "--salt="+m.Verity.Salt, "--data-blocks="+strconv.Itoa(int(blocks)),
			fmt.Sprintf("--hash-offset=%d", m.Verity.DataSize), path, path, m.Verity.RootHash)
		got, err := disk.Layout{Path: path, SlotA: disk.Partition{Size: 1 << 30}}.Manifest(bootenv.A)
		require.NoError(t, err)
		assert.Equal(t, m, got)
	}
}

func TestSlotKeepsItsFormat(t *testing.T) {
	path := bareExt4(t, 2)
	sealed, err := disk.SealSlot(path, disktest.Manifest("v1.36.3"), nil)
	require.NoError(t, err)
	const golden, treeEnd = "testdata/slot-1.bin", 3 * 4096
	assert.Equal(t, readAt(t, golden, 0, treeEnd), readAt(t, path, 0, treeEnd))
	m, err := disk.Layout{Path: golden, SlotA: disk.Partition{Size: mib}}.Manifest(bootenv.A)
	require.NoError(t, err)
	assert.Equal(t, sealed, m)
}

func TestFlippedBitFailsTheSlotsHash(t *testing.T) {
	path := disktest.Ext4(t)
	m, err := disk.SealSlot(path, disktest.Manifest("v1.36.3"), nil)
	require.NoError(t, err)
	tool(t, "e2fsck", "-fn", path)
	slot := readFile(t, path)
	require.NoError(t, disk.Verify(bytes.NewReader(slot), *m.Verity))
	slot[m.Verity.DataSize-1] ^= 1
	assert.ErrorContains(t, disk.Verify(bytes.NewReader(slot), *m.Verity), "damaged")
}

func TestOnlyExt4CanBeSealed(t *testing.T) {
	path := t.TempDir() + "/slot"
	require.NoError(t, os.WriteFile(path, make([]byte, 8192), 0o600))
	_, err := disk.SealSlot(path, disktest.Manifest("v1.36.3"), nil)
	assert.ErrorContains(t, err, "no ext4 superblock")
}

func TestAFlashWorksOutMostOfTheTreeThatItWouldFetch(t *testing.T) {
	const blocks = 1 << 15
	slot := bareExt4(t, blocks)
	content, err := os.ReadFile(slot)
	require.NoError(t, err)
	for block := 1; block < blocks; block++ {
		copy(content[block*4096:], strconv.Itoa(block))
	}
	require.NoError(t, os.WriteFile(slot, content, 0o644))
	m, err := disk.SealSlot(slot, disktest.Manifest("v1.36.3"), nil)
	require.NoError(t, err)
	require.NoError(t, image.Pack(t.Context(), slot, slot+".zst", m, image.PackOptions{Quick: true}))
	info, err := image.Inspect(t.Context(), slot+".zst", nil)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, slot+".zst")
	}))
	defer server.Close()

	dest := filepath.Join(t.TempDir(), "blank")
	done, err := image.Flash(t.Context(), image.FlashOptions{
		Source: server.URL, Dest: dest, IndexChecksum: info.IndexChecksum, Reuse: []image.Extent{{Path: dest}},
	})
	require.NoError(t, err)
	assert.Less(t, done.Fetched, info.FileSize-image.TreeSize(m.Verity.DataSize)/2)
	_, err = command.Run(t.Context(), "cmp", slot, dest)
	assert.NoError(t, err)
}
