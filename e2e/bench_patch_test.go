//go:build e2e && bench

package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/qemu/qemutest"
)

func (b *bench) patches(t *testing.T) {
	old := quickRelease(t, "")
	ctl := newPatchRig(t, old, withNewCode(t, quickRelease(t, "-r1")))
	// The initramfs is left out, or bsdiff would pay for ctl twice.
	ctlDiff := b.bsdiff(t, ctl, paths.Ctl)

	t.Run("ctl", func(t *testing.T) {
		b.besideBsdiff(ctl.fetched(t, "Fetched with a patch when only `ctl` changes"), ctlDiff, 1.5)
		b.patchTime(t, ctl, "Applying that patch")
		b.alone(ctl.peak(t, "Its peak memory"), 64)
	})
	t.Run("app", func(t *testing.T) {
		r := newPatchRig(t, withApp(t, old, ctl.dir+"/old.file"), withApp(t, old, ctl.dir+"/new.file"))
		b.besideBsdiff(r.fetched(t, "Fetched with a patch when an app's gzipped layer changes"), ctlDiff, 1.25)
		b.patchTime(t, r, "Applying that patch")
		b.alone(r.peak(t, "Its peak memory"), 64)
	})
	t.Run("kubernetes", func(t *testing.T) {
		next := withNextKubernetes(t, old)
		r := newPatchRig(t, old, next)
		fetched := r.fetched(t, "Fetched with a patch from "+old.Version+" to "+next.Version)
		b.besideBsdiff(fetched, b.bsdiff(t, r, paths.Kube)+b.bsdiff(t, r, paths.Ctl), 1.25)
		b.patchTime(t, r, "Applying that patch")
		b.alone(r.peak(t, "Its peak memory"), 64)
	})
	t.Run("large", func(t *testing.T) {
		bash(t, ctl.dir, `for name in raw old; do
				for i in {1..10}; do cat $name; done >large; mv large $name
				%s image pack --quick $name --out $name.img.zst --version v1.36.3
			done
			rm raw; mv raw.img.zst release`, qemutest.Ctl(t))
		ctl.diff(t, "old.img.zst")
		b.alone(ctl.peak(t, "Peak memory of the patch to `ctl` at ten times the size"), 64)
	})
}

// patchRig is a flashRig whose folder also has the image "old", and "patch" from there to the release.
type patchRig struct {
	flashRig
	indexChecksum string
	// traffic counts the bytes of all requests and responses, with their headers.
	traffic *atomic.Int64
}

func newPatchRig(t *testing.T, old, next qemutest.Release) *patchRig {
	r := &patchRig{flashRig: flashRig{dir: t.TempDir(), checksum: next.Checksum(t)}, traffic: new(atomic.Int64)}
	server := httptest.NewUnstartedServer(http.FileServer(http.Dir(r.dir)))
	server.Listener = countingListener{server.Listener, r.traffic}
	server.Start()
	t.Cleanup(server.Close)
	r.url = server.URL
	bash(t, r.dir, "cp %s release; zstd -qd release -o raw; zstd -qd --no-sparse %s -o old; sync raw old release",
		next.File(t), old.File(t))
	r.diff(t, old.File(t))
	return r
}

func (r *patchRig) diff(t *testing.T, old string) {
	bash(t, r.dir, "%s image diff %s release --out patch", qemutest.Ctl(t), old)
	info, err := image.Inspect(t.Context(), r.dir+"/release", nil)
	require.NoError(t, err)
	r.indexChecksum = info.IndexChecksum
}

// apply returns a command that fails if the flash falls back to chunks.
func (r *patchRig) apply(t *testing.T) string {
	return fmt.Sprintf(`%s image flash --index-checksum %s --reuse old --patch %s/patch %[3]s/release slot >log 2>&1
		if grep 'fetching chunks' log; then exit 1; fi`, qemutest.Ctl(t), r.indexChecksum, r.url)
}

func (r *patchRig) fetched(t *testing.T, name string) figure {
	r.traffic.Store(0)
	r.timed(t, r.apply(t))
	return once(name, "MB", float64(r.traffic.Load())/1e6)
}

func (r *patchRig) peak(t *testing.T, name string) figure {
	f := figure{name: name, unit: "MiB"}
	for range 3 {
		f.add(float64(number(t, bash(t, r.dir, "command time -o peak -f %%M %s; cat peak", r.apply(t)))) / 1024)
	}
	return f
}

func (b *bench) patchTime(t *testing.T, r *patchRig, name string) {
	patched, full := figure{name: name, unit: "s"}, figure{name: "A full flash", unit: "s"}
	for range *benchRuns {
		patched.add(r.timed(t, r.apply(t)))
		full.add(r.timed(t, r.flash(t, "fast")))
	}
	b.beside(patched, full, 2)
}

// bsdiff returns the megabytes of bsdiff's patch for one file of the slots. It leaves the file's two forms in the
// folder, as "old.file" and "new.file".
func (b *bench) bsdiff(t *testing.T, r *patchRig, path string) float64 {
	bash(t, r.dir, `debugfs -R 'dump %s old.file' old; debugfs -R 'dump %[1]s new.file' raw
		%s old.file new.file bsdiff`, path, b.peer(t, "bsdiff"))
	return megabytes(t, filepath.Join(r.dir, "bsdiff"))
}

// besideBsdiff adds a row whose target is a multiple of bsdiff's size, plus 100 KB.
func (b *bench) besideBsdiff(ours figure, bsdiff, factor float64) {
	b.beside(ours, once("bsdiff", "MB", bsdiff), factor+0.1/bsdiff)
}

// withApp adds an image whose only layer holds a program, compressed as Docker and BuildKit do.
func withApp(t *testing.T, release qemutest.Release, program string) qemutest.Release {
	dir := t.TempDir()
	bash(t, dir, "cp %s app; tar -cf layer.tar app; mkdir image", program)
	plain, err := os.ReadFile(dir + "/layer.tar")
	require.NoError(t, err)
	var layer bytes.Buffer
	w := gzip.NewWriter(&layer)
	_, err = w.Write(plain)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	for name, content := range map[string][]byte{
		"layer.tar.gz":  layer.Bytes(),
		"manifest.json": []byte(`[{"Config": "config.json", "RepoTags": ["app:1"], "Layers": ["layer.tar.gz"]}]`),
		"config.json": fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "rootfs": {"diff_ids": ["sha256:%x"]}}`,
			qemutest.Board(t).Arch, sha256.Sum256(plain)),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "image", name), content, 0o644))
	}
	release.Flags = append(release.Flags, "--images", dir+"/image")
	return release
}

type countingListener struct {
	net.Listener
	traffic *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countingConn{conn, l.traffic}, err
}

type countingConn struct {
	net.Conn
	traffic *atomic.Int64
}

func (c countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.traffic.Add(int64(n))
	return n, err
}

func (c countingConn) Write(p []byte) (int, error) {
	c.traffic.Add(int64(len(p)))
	return c.Conn.Write(p)
}
