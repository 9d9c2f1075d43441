//go:build e2e && bench

package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
)

// newCode goes in a package that is linked early, so that it moves all other code, as a real change does.
const newCode = `package version

import "os"

func init() {
	for _, name := range os.Args {
		if len(name) > 1<<20 {
			panic("an argument is too long: " + name)
		}
	}
}`

// deltas needs one run, as the same inputs give the same bytes.
func (b *bench) deltas(t *testing.T) {
	old, dir := realRelease(t, ""), t.TempDir()
	b.unpackForPeers(t, dir, "old", old)

	t.Run("ctl", func(t *testing.T) {
		b.delta(t, dir, "Fetched without a patch when only `ctl` changes", withNewCode(t, realRelease(t, "-r1")), 1)
	})
	t.Run("library", func(t *testing.T) {
		library, err := os.ReadFile(b.peers + "/usr/lib/x86_64-linux-gnu/libssl.so.3")
		require.NoError(t, err)
		next := old
		next.Files = map[string]string{"/boot/0/libssl.so.3": string(library)}
		b.delta(t, dir, "Fetched when a library is added early", next, 1)
	})
	t.Run("kubernetes", func(t *testing.T) {
		next := withNextKubernetes(t, old)
		b.delta(t, dir, "Fetched without a patch from "+old.Version+" to "+next.Version, next, 0)
	})
}

func withNewCode(t *testing.T, release qemutest.Release) qemutest.Release {
	source := copyOfCheckout(t)
	require.NoError(t, os.WriteFile(source+"/internal/version/change.go", []byte(newCode), 0o644))
	release.Flags = append(release.Flags, "--source", source)
	return release
}

// withNextKubernetes moves a release to a later patch release of Kubernetes.
func withNextKubernetes(t *testing.T, release qemutest.Release) qemutest.Release {
	source := copyOfCheckout(t)
	bash(t, ".", "cp testdata/patch/go.{mod,sum} %s/rootfs/payload/kubernetes/%s", source, release.Kube)
	v, err := payload.Builder{Source: source}.KubernetesVersion(release.Kube)
	require.NoError(t, err)
	release.Version, release.Flags = v.String(), append(release.Flags, "--source", source)
	return release
}

func copyOfCheckout(t *testing.T) string {
	dir := t.TempDir()
	bash(t, "..", "git ls-files -co --exclude-standard | tar -cT - | tar -xC %s", dir)
	return dir
}

func (b *bench) unpackForPeers(t *testing.T, dir, name string, release qemutest.Release) {
	bash(t, dir, `rm -rf %[1]s*; zstd -qd %[2]s -o %[1]s; mkdir %[1]s.files; debugfs -R 'rdump / %[1]s.files' %[1]s
		%[3]s make --store %[1]s.castr %[1]s.caibx %[1]s; %[4]s -o %[1]s.zck %[1]s`,
		name, release.File(t), b.peer(t, "casync"), b.peer(t, "zck"))
}

func (b *bench) delta(t *testing.T, dir, name string, next qemutest.Release, limit float64) {
	b.unpackForPeers(t, dir, "new", next)
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.ServeFile(w, r, next.File(t))
	}))
	defer server.Close()
	info, err := image.Inspect(t.Context(), next.File(t), nil)
	require.NoError(t, err)
	var done image.Progress
	report := bash(t, dir, ": >slot; %s image flash -o json --reuse old --index-checksum %s %s slot; cmp slot new",
		qemutest.Ctl(t), info.IndexChecksum, server.URL)
	require.NoError(t, json.Unmarshal([]byte(report), &done))
	ours := once(name, "MB", float64(done.Fetched)/1e6)
	size := func(script string, args ...any) float64 {
		return float64(number(t, bash(t, dir, script, args...))) / 1e6
	}

	changed := size(`cd new.files
		find . -type f | while read -r f; do cmp -s "$f" "../old.files/$f" || zstd -qc "$f"; done | wc -c`)
	b.beside(ours, once("1.15 times the changed files, and 1% of the slot", "MB", 1.15*changed+float64(info.Size)/1e8), limit)
	casync := size(`cd new.castr
		{ cat ../new.caibx; find . -type f | while read -r f; do test -e ../old.castr/$f || cat $f; done; } | wc -c`)
	b.beside(ours, once("casync", "MB", casync), limit)
	zchunk := bash(t, dir, "%s old.zck new.zck", b.peer(t, "zck_delta_size"))
	said := regexp.MustCompile(`Would download (?:in total )?(\d+)`).FindStringSubmatch(zchunk)
	require.NotNil(t, said)
	b.beside(ours, once("zchunk", "MB", float64(number(t, said[1]))/1e6), limit)
	b.alone(once("Its requests", "requests", float64(requests.Load())), 0)
}
