package tree

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mergedUsr(t testing.TB) Tree {
	root := Tree{}
	require.NoError(t, root.Merge(Tree{
		"/lib":                 Link("usr/lib"),
		"/loop":                Link("loop"),
		"/tmp":                 Dir(fs.ModeSticky | 0o777),
		"/usr/lib/ld.so":       Link("/usr/lib/arch/../arch/ld.so"),
		"/usr/lib/arch/ld.so":  Program([]byte("loader")),
		"/usr/lib/arch/unused": File([]byte("unused")),
	}))
	return root
}

func TestCopyBringsTheLinksOnTheWayAndNothingElse(t *testing.T) {
	root := Tree{}
	require.NoError(t, root.Copy(mergedUsr(t), "/lib/ld.so"))
	assert.Equal(t, []string{"/lib", "/usr", "/usr/lib", "/usr/lib/arch", "/usr/lib/arch/ld.so", "/usr/lib/ld.so"}, root.Names())
	data, _ := root.Read("/lib/ld.so")
	assert.Equal(t, "loader", string(data))
	assert.ErrorIs(t, root.Copy(mergedUsr(t), "/loop"), fs.ErrNotExist)
}

func TestFolderLaidOverALinkKeepsTheLink(t *testing.T) {
	root := mergedUsr(t)
	require.NoError(t, root.Merge(Tree{"/lib": Dir(0o700), "/lib/firmware/blob": File(nil), "/tmp": Dir(0o700)}))
	assert.Equal(t, "usr/lib", root["/lib"].Link)
	assert.Contains(t, root, "/usr/lib/firmware/blob")
	assert.Equal(t, Dir(fs.ModeSticky|0o777), root["/tmp"])
}

func TestFileAndFolderCantTakeEachOthersPlace(t *testing.T) {
	assert.ErrorContains(t, mergedUsr(t).Put("/usr", File(nil)), "/usr is a folder")
	assert.ErrorContains(t, mergedUsr(t).Put("/lib/arch/unused/a/b", File(nil)), "/usr/lib/arch/unused is not a folder")
}

func TestTarKeepsAllThatATreeHolds(t *testing.T) {
	root := mergedUsr(t)
	root["/ping"] = Node{Mode: 0o755, Data: []byte("ping"), Capabilities: "\x01\x00\x00\x02"}
	var archive bytes.Buffer
	require.NoError(t, root.WriteTar(&archive))
	got, err := ReadTar(&archive)
	require.NoError(t, err)
	assert.Equal(t, root, got)
}

func TestReadDirFollowsNoLinkAndRefusesAPipe(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "secret"), []byte("s"), 0o600))
	require.NoError(t, os.Symlink("secret", filepath.Join(dir, "link")))
	got, err := ReadDir(dir)
	require.NoError(t, err)
	assert.Equal(t, Tree{"/secret": {Mode: 0o600, Data: []byte("s")}, "/link": Link("secret")}, got)

	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	_, err = ReadDir(dir)
	assert.ErrorContains(t, err, "pipe is not a file")
}

func TestTarOfARealSystem(t *testing.T) {
	read := func(headers ...tar.Header) (Tree, error) {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for _, header := range headers {
			require.NoError(t, w.WriteHeader(&header))
			_, err := w.Write(bytes.Repeat([]byte("x"), int(header.Size)))
			require.NoError(t, err)
		}
		require.NoError(t, w.Close())
		return ReadTar(&archive)
	}
	hardLink := tar.Header{Name: "./umount", Typeflag: tar.TypeLink, Linkname: "./mount"}
	got, err := read(
		tar.Header{Name: "./", Typeflag: tar.TypeDir},
		tar.Header{Name: "./mount", Mode: 0o4755, Size: 1, Uid: 7},
		hardLink,
		tar.Header{Name: "./null", Typeflag: tar.TypeChar},
		tar.Header{Name: "./void", Typeflag: tar.TypeLink, Linkname: "./null"},
	)
	require.NoError(t, err)
	assert.Equal(t, Tree{"/mount": Program([]byte("x")), "/umount": Program([]byte("x"))}, got)

	_, err = read(hardLink)
	assert.ErrorContains(t, err, "./umount is a hard link to ./mount")
}
