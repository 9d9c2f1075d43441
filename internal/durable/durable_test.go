package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func oldFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, WriteFile(path, []byte("old"), 0o644))
	return path
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func stat(t *testing.T, path string) fs.FileInfo {
	info, err := os.Lstat(path)
	require.NoError(t, err)
	return info
}

func neighbours(t *testing.T, path string) (names []string) {
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	for _, entry := range entries {
		if entry.Name() != filepath.Base(path) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func TestNewFileGetsItsFoldersAndItsModeDespiteTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	path := filepath.Join(t.TempDir(), "a", "b", "file")
	require.NoError(t, Copy(path, strings.NewReader("new"), 0o664))
	assert.Equal(t, "new", read(t, path))
	assert.Equal(t, fs.FileMode(0o664), stat(t, path).Mode())
	assert.Empty(t, neighbours(t, path))
}

func TestFileIsReplacedOnlyIfItDiffers(t *testing.T) {
	for _, c := range []struct {
		content string
		mode    fs.FileMode
		kept    bool
	}{{"old", 0o644, true}, {"new", 0o644, false}, {"", 0o644, false}, {"old", 0o600, false}} {
		path := oldFile(t)
		before := stat(t, path)
		require.NoError(t, WriteFile(path, []byte(c.content), c.mode))
		assert.Equal(t, c.kept, os.SameFile(before, stat(t, path)), "%+v", c)
		assert.Equal(t, c.content, read(t, path))
		assert.Equal(t, c.mode, stat(t, path).Mode())
	}
}

func TestUnfinishedFileIsHiddenAndPrivate(t *testing.T) {
	path := oldFile(t)
	require.NoError(t, Write(path, 0o644, func(f *os.File) error {
		_, err := f.WriteString("new")
		assert.Equal(t, "old", read(t, path))
		assert.Regexp(t, `^\.`, neighbours(t, path)[0])
		assert.Equal(t, fs.FileMode(0o600), stat(t, f.Name()).Mode())
		return err
	}))
	assert.Equal(t, "new", read(t, path))
}

func TestFailedWriteLeavesTheOldFileAndNothingElse(t *testing.T) {
	path, cut := oldFile(t), errors.New("cut")
	assert.ErrorIs(t, Copy(path, io.MultiReader(strings.NewReader("ne"), iotest.ErrReader(cut)), 0o644), cut)
	assert.Equal(t, "old", read(t, path))
	assert.Empty(t, neighbours(t, path))
}

func TestFolderInTheWayIsKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "folder")
	require.NoError(t, MkdirAll(path))
	assert.Error(t, WriteFile(path, nil, 0o644))
	assert.DirExists(t, path)
	assert.Empty(t, neighbours(t, path))
}

func TestLinkIsReplacedAndNotFollowed(t *testing.T) {
	target, link := oldFile(t), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(target, link))
	require.NoError(t, WriteFile(link, []byte("new"), 0o644))
	assert.True(t, stat(t, link).Mode().IsRegular())
	assert.Equal(t, "old", read(t, target))
}

func TestMkdirAllAcceptsAFolderButNotAFile(t *testing.T) {
	file := oldFile(t)
	assert.NoError(t, MkdirAll(filepath.Dir(file)))
	assert.ErrorIs(t, MkdirAll(file), syscall.ENOTDIR)
	assert.ErrorIs(t, MkdirAll(filepath.Join(file, "below")), syscall.ENOTDIR)
}

func TestSyncTreePassesOverWhatCannotBeSynced(t *testing.T) {
	root := filepath.Dir(oldFile(t))
	require.NoError(t, os.Symlink("nowhere", filepath.Join(root, "link")))
	require.NoError(t, syscall.Mkfifo(filepath.Join(root, "pipe"), 0o600)) // Opening it would block.
	assert.NoError(t, SyncTree(root))

	missing := filepath.Join(root, "missing")
	assert.NoError(t, SyncTree(missing))
	assert.ErrorIs(t, Sync(missing), fs.ErrNotExist)
}
