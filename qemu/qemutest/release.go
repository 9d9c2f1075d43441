// Package qemutest is the harness of the tests that boot a node in QEMU. It
// builds releases, owns each VM's life, and turns what goes wrong into a test
// failure with the console's last lines.
package qemutest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
)

// built caches what this test run has built. It also caches failures, so that a failed build isn't repeated.
var built = struct {
	sync.Mutex
	dir  string
	made map[string]func() (string, error)
}{made: map[string]func() (string, error){}}

// Main is the body of a TestMain. It removes what the tests built.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "qemutest-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	built.dir = dir
	m.Run()
}

// once calls build, with an empty folder, the first time that it sees key.
func once(t *testing.T, key string, build func(dir string) (path string, err error)) string {
	t.Helper()
	require.NotEmpty(t, built.dir, "TestMain must call qemutest.Main")
	built.Lock()
	if built.made[key] == nil {
		built.made[key] = sync.OnceValues(func() (string, error) {
			dir, err := os.MkdirTemp(built.dir, "")
			if err != nil {
				return "", err
			}
			return build(dir)
		})
	}
	result := built.made[key]
	built.Unlock()
	path, err := result()
	require.NoError(t, err)
	return path
}

func checkout(t *testing.T) string {
	t.Helper()
	return once(t, "checkout", func(string) (string, error) {
		goMod, err := command.Run(t.Context(), "go", "env", "GOMOD")
		return filepath.Dir(strings.TrimSpace(string(goMod))), err
	})
}

// Ctl returns the path of the checkout's ctl, built for the host.
func Ctl(t *testing.T) string {
	t.Helper()
	source := checkout(t)
	return once(t, "ctl", func(dir string) (string, error) {
		path := filepath.Join(dir, "ctl")
		args := []string{"build", "-ldflags=-s -w", "-o", path, "./cmd/ctl"}
		_, err := command.Command{Name: "go", Args: args, Dir: source}.Run(t.Context())
		return path, err
	})
}

// Release describes a release of the checkout.
type Release struct {
	Version string
	// Board is by default the one that the function Board returns.
	Board string
	// Kube is the Kubernetes minor, such as "1.36", or empty for none.
	Kube string
	// Files maps paths in the slot to the content that replaces or adds them.
	Files map[string]string
	// Flags are extra flags for `ctl image build --quick`. A relative path starts at the top of the checkout.
	Flags []string
}

// File returns the release file's path. A test run builds each release once,
// with the command that a user would.
func (r Release) File(t *testing.T) string {
	t.Helper()
	r.Board = cmp.Or(r.Board, Board(t).Name)
	build := command.Command{Name: Ctl(t), Dir: checkout(t)}
	return once(t, fmt.Sprintf("%q", r), func(dir string) (string, error) {
		build.Args = append([]string{
			"image", "build", "--quick", "--board", r.Board, "--kube", cmp.Or(r.Kube, "none"),
			"--version", r.Version, "--out", dir,
			"--mirror", os.Getenv("MONOK8S_MIRROR"), // The Makefile's MIRROR.
		}, r.Flags...)
		overlay := filepath.Join(dir, "overlay")
		for path, content := range r.Files {
			if err := durable.WriteFile(filepath.Join(overlay, path), []byte(content), 0o755); err != nil {
				return "", err
			}
		}
		if len(r.Files) > 0 {
			build.Args = append(build.Args, "--overlay", overlay)
		}
		var log bytes.Buffer
		build.Log = &log
		path, err := build.Run(t.Context())
		if err != nil {
			return "", fmt.Errorf("build %s: %w\n%s", r.Version, err, &log)
		}
		return strings.TrimSpace(string(path)), nil
	})
}

// Checksum returns the release file's checksum, as a catalog gives it.
func (r Release) Checksum(t *testing.T) string {
	t.Helper()
	f, err := os.Open(r.File(t))
	require.NoError(t, err)
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	require.NoError(t, err)
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}
