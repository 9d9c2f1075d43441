package tree

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Microsoft/hcsshim/ext4/tar2ext4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// written returns what write puts in a file.
func written(t testing.TB, write func(*os.File) error) []byte {
	f, err := os.Create(filepath.Join(t.TempDir(), "ext4"))
	require.NoError(t, err)
	defer f.Close()
	require.NoError(t, write(f))
	image, err := os.ReadFile(f.Name())
	require.NoError(t, err)
	return image
}

func everyKindOfNode(t testing.TB) Tree {
	root := mergedUsr(t)
	require.NoError(t, root.Merge(Tree{
		"/ping":        {Mode: 0o750, Data: []byte("ping"), Capabilities: "\x01\x00\x00\x02" + strings.Repeat("\x04", 16)},
		"/empty":       {Mode: 0o600},
		"/blocks":      File(bytes.Repeat([]byte("abc"), blockSize)),
		"/root":        Dir(0o700),
		"/link/inline": Link(strings.Repeat("a", 59)),
		"/link/block":  Link(strings.Repeat("a", 60)),
	}))
	return root
}

func TestExt4KeepsAllThatATreeHolds(t *testing.T) {
	root := everyKindOfNode(t)
	// These take several blocks of entries, and a second group of inodes.
	for i := range 33_000 {
		require.NoError(t, root.Put(fmt.Sprintf("/many/%d", i), File(nil)))
	}
	got, err := ReadExt4(written(t, root.WriteExt4))
	require.NoError(t, err)
	assert.True(t, assert.ObjectsAreEqual(root, got), "the trees differ")
}

func TestExt4KeepsAFileWithATreeOfExtents(t *testing.T) {
	large := make([]byte, 512<<20+1)
	for i := 0; i < len(large); i += 1 << 20 {
		large[i] = byte(i>>20%255 + 1)
	}
	got, err := ReadExt4(written(t, Tree{"/layer": File(large)}.WriteExt4))
	require.NoError(t, err)
	assert.True(t, bytes.Equal(large, got["/layer"].Data), "the files differ")
}

func TestExt4WithMoreThanATreeHoldsIsRefused(t *testing.T) {
	for cause, header := range map[string]tar.Header{
		"/b: it has an owner":        {Name: "b", Gid: 7},
		"or a set-ID bit":            {Name: "b", Mode: 0o4755},
		"/b: it is a hard link":      {Name: "b", Typeflag: tar.TypeLink, Linkname: "a"},
		"/b: it is not a file":       {Name: "b", Typeflag: tar.TypeChar},
		"/b: it has an extended att": {Name: "b", PAXRecords: map[string]string{"SCHILY.xattr.user.a": "b"}},
	} {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		require.NoError(t, w.WriteHeader(&tar.Header{Name: "a"}))
		require.NoError(t, w.WriteHeader(&header))
		require.NoError(t, w.Close())
		_, err := ReadExt4(written(t, func(f *os.File) error { return tar2ext4.Convert(&archive, f) }))
		assert.ErrorContains(t, err, cause)
	}
}

func TestDamagedExt4CausesNoPanic(t *testing.T) {
	image := written(t, everyKindOfNode(t).WriteExt4)
	refused := 0
	for i, old := range image {
		if old == 0 {
			continue
		}
		for _, image[i] = range []byte{0, 0xff} {
			if _, err := ReadExt4(image); err != nil {
				refused++
			}
		}
		image[i] = old
	}
	assert.NotZero(t, refused)
	for _, size := range []int{0, blockSize, len(image) / 2} {
		_, err := ReadExt4(image[:size])
		assert.Error(t, err, size)
	}
}

// An image is mostly zeros, so the fuzzer overwrites it only from the bytes that are not.
func FuzzReadExt4(f *testing.F) {
	image := written(f, everyKindOfNode(f).WriteExt4)
	var used []int
	for i, b := range image {
		if b != 0 && (b < 'a' || b > 'c') { // These three are the files' content.
			used = append(used, i)
		}
	}
	f.Add(uint16(0), []byte{})
	f.Add(uint16(len(used)/2), []byte{0xff, 0xff})
	f.Fuzz(func(t *testing.T, at uint16, damage []byte) {
		damaged := bytes.Clone(image)
		copy(damaged[used[int(at)%len(used)]:], damage)
		files, _ := ReadExt4(damaged)
		for name, node := range files {
			require.Equal(t, path.Join("/", name), name)
			require.LessOrEqual(t, len(node.Data), len(image))
		}
	})
}
