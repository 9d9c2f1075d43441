package base

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/rootfs/internal/tree"
)

func tarOf(t *testing.T, root tree.Tree) []byte {
	var archive bytes.Buffer
	require.NoError(t, root.WriteTar(&archive))
	return archive.Bytes()
}

func savedAs(t *testing.T, dir, name string, data []byte, mode fs.FileMode) string {
	file := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
	require.NoError(t, os.WriteFile(file, data, mode))
	return file
}

func TestPrunedBaseDependsOnContentAlone(t *testing.T) {
	var cuts [][]byte
	for method, mode := range map[string]fs.FileMode{"": 0o755, ".gz": 0o700, ".xz": 0o750, ".zst": 0o600} {
		t.Setenv("MONOK8S_CACHE", t.TempDir())
		in := Inputs{Tools: []string{t.TempDir()}}
		in.Rootfs = savedAs(t, t.TempDir(), "root", compressed(t, method, tarOf(t, splitMusl(t, nil))), mode)
		savedAs(t, in.Tools[0], "sbin/tool", muslProgram("liba.so").Data, mode)
		savedAs(t, in.Tools[0], "lib/liba.so", library("").Data, mode&0o666)
		require.NoError(t, syscall.Mkfifo(filepath.Join(in.Tools[0], "pipe"), 0o600))
		c, err := Get(t.Context(), in, needing("tool"), io.Discard)
		require.NoError(t, err)
		cuts = append(cuts, tarOf(t, c.Files))
		assert.True(t, bytes.Equal(cuts[0], cuts[len(cuts)-1]), "the cut of %q differs", method)
	}
}

func TestCacheNeverServesAnOldResult(t *testing.T) {
	t.Setenv("MONOK8S_CACHE", t.TempDir())
	dir, n := t.TempDir(), needing("tool")
	n.Drivers = []string{"toaster"}
	in := Inputs{Rootfs: savedAs(t, dir, "root", tarOf(t, splitMusl(t, nil)), 0o644), Tools: []string{filepath.Join(dir, "tools")}}
	get := func() (Pruned, bool) {
		var log bytes.Buffer
		c, err := Get(t.Context(), in, n, &log)
		require.NoError(t, err)
		return c, log.Len() == 0
	}
	for _, text := range []string{"1", "2"} {
		tool := fakeELF{text: text}.node().Data
		savedAs(t, dir, "tools/bin/tool", tool, 0o755)
		c, _ := get()
		assert.Equal(t, tool, contentOf(c.Files, "/bin/tool"))
	}

	in.Rootfs = savedAs(t, dir, "moved", tarOf(t, splitMusl(t, nil)), 0o644)
	c, cached := get()
	assert.True(t, cached)
	assert.Equal(t, "alpine", c.Name)
	assert.Len(t, c.Warnings, 1)

	savedAs(t, dir, "moved", tarOf(t, splitMusl(t, tree.Tree{"/etc/os-release": {}})), 0o644)
	c, _ = get()
	assert.Equal(t, "linux", c.Name)
}

func TestWhatIsNoRootFileSystemIsRefused(t *testing.T) {
	t.Setenv("MONOK8S_CACHE", t.TempDir())
	whole := compressed(t, ".gz", tarOf(t, splitMusl(t, nil)))
	for problem, data := range map[string][]byte{
		"reading it as a tar":          []byte("hello"),
		"unexpected EOF":               whole[:len(whole)-4],
		"no bin or usr/bin at its top": tarOf(t, filesOf(t, tree.Tree{"/rootfs/bin/sh": textFile("")})),
	} {
		_, err := Get(t.Context(), Inputs{Rootfs: savedAs(t, t.TempDir(), "root", data, 0o644)}, needing(), io.Discard)
		assert.ErrorContains(t, err, problem)
		assert.ErrorContains(t, err, "--rootfs")
	}
}
