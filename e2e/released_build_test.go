//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/cache"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/testkit/released"
	"monok8s.io/monok8s/rootfs/payload"
)

// releasedVersion is the version of the last release, when it is built without Kubernetes.
const releasedVersion = "v1.36.3"

// compilerEdits are the only changes to the last release's Go source, as pairs of old and new text in a file. They make
// its builder pass the checkout's compiler flags and tags, so that the go command reuses what it has compiled already.
var compilerEdits = map[string][2]string{
	"rootfs/payload/build.go":   {`"-tags="+p.tags`, `"-gcflags=all=-dwarf=false", "-tags=grpcnotrace,"+p.tags`},
	"rootfs/payload/payload.go": {`"notest,grpcnotrace"`, `""`},
}

// lastRelease has the paths of what is built from the commit of the last release.
type lastRelease struct {
	ctl string
	// bare is a release file for the sandbox, without Kubernetes.
	bare string
}

// buildLastRelease builds it only if the build cache doesn't have it.
func buildLastRelease(t *testing.T) lastRelease {
	t.Helper()
	in := func(dir string) lastRelease {
		return lastRelease{ctl: filepath.Join(dir, "ctl"), bare: filepath.Join(dir, "bare.img.zst")}
	}
	key := cache.Key(released.Commit, runtime.Version(), runtime.GOARCH, nstest.Board, releasedVersion)
	dir, err := cache.Entry(t.Context(), "released/"+key, func(dir string) error {
		last, source := in(dir), releasedSource(t)
		build := []string{"build", "-buildvcs=false", "-tags=grpcnotrace", "-ldflags=-s -w", "-o", last.ctl, "./cmd/ctl"}
		if _, err := (command.Command{Name: "go", Args: build, Dir: source}).Run(t.Context()); err != nil {
			return err
		}
		last.buildImage(t, source, "--kube", "none", "--version", releasedVersion, "--out", last.bare)
		return nil
	})
	require.NoError(t, err)
	return in(dir)
}

// buildImage runs the released `ctl image build`.
func (r lastRelease) buildImage(t *testing.T, source string, flags ...string) {
	t.Helper()
	r.run(t, append([]string{
		"image", "build", "--quick", "--source", source, "--board", nstest.Board, "--mirror", os.Getenv("MONOK8S_MIRROR"),
	}, flags...)...)
}

// buildWithKubernetes returns a release file of the last release. The payload's modules are the checkout's,
// so that Kubernetes is compiled once. Everything else is as it was released.
func (r lastRelease) buildWithKubernetes(t *testing.T, version string, flags ...string) string {
	t.Helper()
	source, file := releasedSource(t), filepath.Join(t.TempDir(), "last.img.zst")
	entries, err := os.ReadDir("../rootfs/payload")
	require.NoError(t, err)
	for _, entry := range entries {
		if entry.IsDir() {
			module := filepath.Join("rootfs/payload", entry.Name())
			require.NoError(t, os.RemoveAll(filepath.Join(source, module)))
			require.NoError(t, os.CopyFS(filepath.Join(source, module), os.DirFS(filepath.Join("..", module))))
		}
	}
	r.buildImage(t, source, append(flags, "--kube", payload.DefaultMinor, "--version", version, "--out", file)...)
	return file
}

// run runs the released ctl on the host, and returns its output.
func (r lastRelease) run(t *testing.T, args ...string) string {
	t.Helper()
	out, err := command.Run(t.Context(), r.ctl, args...)
	require.NoError(t, err)
	return string(out)
}

// releasedSource unpacks the last release from the repository's history, and returns its folder.
func releasedSource(t *testing.T) string {
	t.Helper()
	source, archive := t.TempDir(), filepath.Join(t.TempDir(), "source.tar")
	_, err := command.Run(t.Context(), "git", "-C", "..", "archive", "--output", archive, released.Commit)
	require.NoError(t, err, "this test needs commit %s; in a shallow clone, run git fetch --unshallow", released.Commit)
	_, err = command.Run(t.Context(), "tar", "-xf", archive, "-C", source)
	require.NoError(t, err)
	for name, edit := range compilerEdits {
		path := filepath.Join(source, name)
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(string(text), edit[0]), "%s in %s", edit[0], name)
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(text), edit[0], edit[1], 1)), 0o644))
	}
	return source
}
