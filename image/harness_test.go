package image

import (
	"bytes"
	"crypto/sha256"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/version"
)

func exampleManifest() manifest.Manifest {
	return manifest.Manifest{
		Version: version.MustParse("v1.36.3-r1"), Board: "qemu-aarch64", Arch: "arm64", Base: "debian", Runtime: "containerd",
		BuildTime: "2026-01-02T03:04:05Z", Revision: "0123abc",
		Formats: manifest.Formats{Release: 1, Disk: 2, BootState: 3, Journal: 4},
		Kubernetes: &manifest.Kubernetes{
			Version: version.MustParse("v1.36.3"),
			Images: manifest.Images{
				APIServer: "api:1", ControllerManager: "cm:1", Scheduler: "scheduler:1", Proxy: "proxy:1",
				Etcd: "etcd:1", CoreDNS: "dns:1", Pause: "pause:1",
			},
		},
		Verity: &manifest.Verity{RootHash: "00ff", Salt: "ab", DataSize: 8192},
	}
}

// noise doesn't compress, so sizes in the file follow those in the image.
func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // It never fails.
	return data
}

func writeFile(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, data, 0o644))
	return path
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func sum(data []byte) string { return checksum(sha256.Sum256(data)).String() }

func assertHolds(t *testing.T, path string, want []byte) {
	t.Helper()
	assert.Equal(t, sum(want), sum(readFile(t, path)), "the content of %s", path)
}

func flipped(data []byte, at int) []byte {
	data = bytes.Clone(data)
	data[at] ^= 1
	return data
}

func newKey(t *testing.T) *PrivateKey {
	t.Helper()
	key, err := GenerateKey()
	require.NoError(t, err)
	return key
}

type release struct {
	Info
	path      string
	raw, file []byte
}

func pack(t *testing.T, raw []byte, key *PrivateKey) release {
	t.Helper()
	path := filepath.Join(t.TempDir(), "release.img.zst")
	require.NoError(t, Pack(t.Context(), writeFile(t, raw), path, exampleManifest(), PackOptions{Key: key}))
	info, err := Inspect(t.Context(), path, nil)
	require.NoError(t, err)
	return release{info, path, raw, readFile(t, path)}
}

// zstdCommand runs the reference implementation on a file.
func zstdCommand(t *testing.T, args ...string) []byte {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "zstd", append([]string{"-qc"}, args...)...).Output()
	require.NoError(t, err)
	return out
}

func serveWith(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/release.img.zst"
}

func static(data []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	}
}

// streamed states no length, and knows no ranges.
func streamed(data []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		_, _ = w.Write(data) // The client may hang up.
	}
}

var oldSlot = noise(99, 64<<10)

// refused flashes over an old slot, which must come out untouched.
func refused(t *testing.T, o FlashOptions) error {
	t.Helper()
	o.Dest = writeFile(t, oldSlot)
	_, err := Flash(t.Context(), o)
	require.Error(t, err)
	assert.True(t, retry.IsPermanent(err), "not permanent: %v", err)
	assertHolds(t, o.Dest, oldSlot)
	return err
}

// abandoned flashes over an old slot, which must come out unable to load.
func abandoned(t *testing.T, o FlashOptions) error {
	t.Helper()
	o.Dest = writeFile(t, oldSlot)
	_, err := Flash(t.Context(), o)
	require.Error(t, err)
	assertWiped(t, o.Dest)
	return err
}

func assertWiped(t *testing.T, path string) {
	t.Helper()
	assert.True(t, bytes.Equal(make([]byte, blockSize), readFile(t, path)[:blockSize]), "the first block isn't zero")
}

// flashed flashes to o.Dest or a new file, which must come out as want.
func flashed(t *testing.T, o FlashOptions, want []byte) Progress {
	t.Helper()
	if o.Dest == "" {
		o.Dest = filepath.Join(t.TempDir(), "slot")
	}
	progress, err := Flash(t.Context(), o)
	require.NoError(t, err)
	assertHolds(t, o.Dest, want)
	return progress
}
