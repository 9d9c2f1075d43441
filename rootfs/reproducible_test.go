//go:build linux

package rootfs_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/cache"
	"monok8s.io/monok8s/internal/command"
)

func TestTwoUnprivilegedBuildsInDifferentPlacesGiveTheSameBytes(t *testing.T) {
	w := newBuildArea(t)
	first := w.build(t, "one", "022", "UTC")
	second := w.build(t, "some other/place", "077", "Asia/Kathmandu")
	assert.Equal(t, first, second)
}

// buildArea is a folder with everything that a build needs, for a user who isn't root. A build in it fetches nothing,
// and compiles almost nothing.
type buildArea struct {
	dir  string
	user *syscall.Credential // nil is the test's own
	// Where the user finds the test's own toolchain, modules and bases.
	goRoot, modules, bases string
}

func newBuildArea(t *testing.T) buildArea {
	// The parent of t.TempDir lets no other user in.
	dir, err := os.MkdirTemp("", "repeat-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o755))
	w := buildArea{dir: dir}
	run := func(name string, args ...string) string {
		out, err := command.Command{Name: name, Args: args, Dir: w.path("source")}.Run(t.Context())
		require.NoError(t, err)
		return strings.TrimSpace(string(out))
	}
	copySource(t, "..", w.path("source"))
	run("go", "build", "-ldflags=-s -w", "-o", w.path("ctl"), "./cmd/ctl")
	require.NoError(t, os.Chmod(w.path("ctl"), 0o755))
	// This fetches the base and compiles for the board, if nothing has yet.
	run(w.path("ctl"), append(buildArgs(), "--out", t.TempDir())...)

	buildCache, err := cache.Root()
	require.NoError(t, err)
	goCache := run("go", "env", "GOCACHE")
	goCacheSeen := goCache
	w.goRoot, w.modules, w.bases = run("go", "env", "GOROOT"), run("go", "env", "GOMODCACHE"), filepath.Join(buildCache, "base")
	if os.Geteuid() == 0 {
		const nobody = 65534
		w.user = &syscall.Credential{Uid: nobody, Gid: nobody}
		w.bindMount(t, &w.goRoot, &w.modules, &w.bases, &goCacheSeen)
	}
	w.linkCache(t, goCache, "*/*", w.path("go-cache"), func(name, link string) error {
		// There are tens of thousands, and a hard link is much the cheaper, where one can be made.
		if os.Link(filepath.Join(goCache, name), link) == nil {
			return nil
		}
		return os.Symlink(filepath.Join(goCacheSeen, name), link)
	})
	return w
}

func buildArgs() []string {
	return []string{"image", "build", "--quick", "--kube", "none", "--mirror", os.Getenv("MONOK8S_MIRROR")}
}

func (w buildArea) path(name string) string { return filepath.Join(w.dir, name) }

// bindMount makes folders below root's home, which other users can't enter, available at new paths. Only this test's
// thread and its children see the mounts.
func (w buildArea) bindMount(t *testing.T, folders ...*string) {
	runtime.LockOSThread() // Never unlocked, so that the thread ends with the test.
	require.NoError(t, syscall.Unshare(syscall.CLONE_NEWNS))
	require.NoError(t, syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	for _, folder := range folders {
		// Outside w.dir, so that removing that can never reach into a cache.
		at, err := os.MkdirTemp("", "repeat-mount-")
		require.NoError(t, err)
		require.NoError(t, syscall.Mount(*folder, at, "", syscall.MS_BIND, ""))
		t.Cleanup(func() { assert.NoError(t, errors.Join(syscall.Unmount(at, syscall.MNT_DETACH), os.Remove(at))) })
		*folder = at
	}
}

// linkCache creates a cache that the user owns, filled with links to the files of another cache.
func (w buildArea) linkCache(t *testing.T, from, pattern, to string, link func(name, link string) error) {
	names, err := fs.Glob(os.DirFS(from), pattern)
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range names {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(to, name)), 0o755))
		require.NoError(t, link(name, filepath.Join(to, name)))
	}
	w.chownDirs(t, to)
}

// chownDirs makes the user the owner of every folder in a tree.
func (w buildArea) chownDirs(t *testing.T, root string) {
	if w.user == nil {
		return
	}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return os.Chown(path, int(w.user.Uid), int(w.user.Gid))
	}))
}

// copySource copies a checkout without its history and what was built in it.
func copySource(t *testing.T, from, to string) {
	entries, err := os.ReadDir(from)
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(to, 0o755))
	args := []string{"-R", "-t", to}
	for _, entry := range entries {
		if name := entry.Name(); name != "out" && !strings.HasPrefix(name, ".") {
			args = append(args, filepath.Join(from, name))
		}
	}
	_, err = command.Run(t.Context(), "cp", args...)
	require.NoError(t, err)
}

// build returns the checksum of a release made in a home, checkout and cache of
// its own. That cache has only the base as it was fetched.
func (w buildArea) build(t *testing.T, place, umask, zone string) string {
	home := w.path(place)
	checkout, release := filepath.Join(home, "monok8s"), filepath.Join(home, "releases", umask+".img.zst")
	copySource(t, w.path("source"), checkout)
	w.linkCache(t, w.bases, "debian-*/root.tar", filepath.Join(home, ".cache/monok8s/base"), func(name, link string) error {
		return os.Symlink(filepath.Join(w.bases, name), link)
	})
	w.chownDirs(t, home)

	args := append([]string{"-c", `umask "$0" && exec "$@"`, umask, w.path("ctl")}, buildArgs()...)
	cmd := exec.CommandContext(t.Context(), "sh", append(args, "--out", release)...)
	cmd.Dir, cmd.SysProcAttr = checkout, &syscall.SysProcAttr{Credential: w.user}
	cmd.Env = []string{
		"HOME=" + home, "TZ=" + zone, "SOURCE_DATE_EPOCH=1700000000", "PATH=" + w.goRoot + "/bin:/usr/bin:/bin",
		"GOROOT=" + w.goRoot, "GOMODCACHE=" + w.modules, "GOCACHE=" + w.path("go-cache"), "GOPROXY=off",
	}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)

	info, err := os.Stat(release)
	require.NoError(t, err)
	require.NotZero(t, info.Sys().(*syscall.Stat_t).Uid, "root built it")
	data, err := os.ReadFile(release)
	require.NoError(t, err)
	return fmt.Sprintf("%x", sha256.Sum256(data))
}
