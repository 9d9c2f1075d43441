//go:build e2e && bench

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
)

// quickRelease is for the rows that the size of its file doesn't touch.
func quickRelease(t *testing.T, revision string) qemutest.Release {
	v, err := payload.Builder{Source: ".."}.KubernetesVersion(payload.DefaultMinor)
	require.NoError(t, err)
	return qemutest.Release{Version: v.String() + revision, Kube: payload.DefaultMinor}
}

// realRelease is what `make image` builds.
func realRelease(t *testing.T, revision string) qemutest.Release {
	release := quickRelease(t, revision)
	release.Flags = []string{"--quick=false"}
	return release
}

// flashRig is a folder on a server. It has a release, its image as "raw", and "slot" to write over.
type flashRig struct{ dir, url, checksum string }

func newFlashRig(t *testing.T) flashRig {
	release := realRelease(t, "")
	r := flashRig{dir: t.TempDir(), checksum: release.Checksum(t)}
	server := httptest.NewServer(http.FileServer(http.Dir(r.dir)))
	t.Cleanup(server.Close)
	r.url = server.URL
	bash(t, r.dir, "cp %s release; zstd -qd release -o raw; cp --sparse=never --reflink=never raw slot; sync raw slot release",
		release.File(t))
	return r
}

func (r flashRig) flash(t *testing.T, profile string) string {
	return fmt.Sprintf("%s image flash --profile %s --checksum %s %s/release slot", qemutest.Ctl(t), profile, r.checksum, r.url)
}

// timed blanks the slot, times a script, and checks that it has written the image.
func (r flashRig) timed(t *testing.T, script string) float64 {
	bash(t, r.dir, "dd if=/dev/zero of=slot bs=1M count=$(($(stat -c %%s raw) >> 20)) conv=notrunc,fsync oflag=direct status=none")
	start := time.Now()
	bash(t, r.dir, "%s", script)
	took := time.Since(start)
	bash(t, r.dir, "cmp raw slot; dd if=slot iflag=nocache count=0 status=none")
	return took.Seconds()
}

func (b *bench) flashTime(t *testing.T) {
	r := newFlashRig(t)
	swupdate := b.swupdate(t, r)
	pipeline := "curl -fsS " + r.url + "/release | tee >(openssl dgst -sha256 >sum) | zstd -d | " +
		"dd of=slot bs=4M iflag=fullblock conv=notrunc,fsync status=none\n" +
		"dd if=slot bs=4M iflag=direct status=none | openssl dgst -sha256"
	ours := figure{name: "Flash with `fast`", unit: "s"}
	piped, other := figure{name: "The pipeline", unit: "s"}, figure{name: "SWUpdate", unit: "s"}
	for range *benchRuns {
		ours.add(r.timed(t, r.flash(t, "fast")))
		piped.add(r.timed(t, pipeline))
		other.add(r.timed(t, swupdate))
	}
	b.beside(ours, piped, 0.6)
	b.beside(ours, other, 1)
}

// swupdate returns a script that streams the release to the slot, and reads it back. Debian's build takes only signed updates.
func (b *bench) swupdate(t *testing.T, r flashRig) string {
	description := fmt.Sprintf(`software = {
	version = "1"; hardware-compatibility = ["1"];
	images: ({filename = "release"; type = "raw"; device = "%[1]s/slot"; compressed = "zstd";
		installed-directly = true; sha256 = "%[2]s";});
	scripts: ({type = "readback"; device = "%[1]s/slot"; properties: {sha256 = "%[3]s"; size = "%[4]s"; offset = "0";};});
}`, r.dir, strings.TrimPrefix(r.checksum, "sha256:"), bash(t, r.dir, "sha256sum <raw")[:64], bash(t, r.dir, "stat -c %%s raw"))
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, "sw-description"), []byte(description), 0o644))
	bash(t, r.dir, `openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=bench \
			-addext extendedKeyUsage=emailProtection -addext keyUsage=digitalSignature
		openssl cms -sign -in sw-description -out sw-description.sig -signer cert -inkey key -outform DER -nosmimecap -binary
		printf '%%s\n' sw-description sw-description.sig release | %s -o -H crc >update.swu; sync update.swu`, b.peer(t, "cpio"))
	return fmt.Sprintf("mkdir -p work; TMPDIR=$PWD/work RUNTIME_DIRECTORY=$PWD/work "+
		"%s -B none -M -m -H bench:1 -k cert -d '-u %s/update.swu'; sync slot", b.peer(t, "swupdate"), r.url)
}

func (b *bench) flashMemory(t *testing.T) {
	r := newFlashRig(t)
	peak := func(name string) figure {
		f := figure{name: name, unit: "MiB"}
		for range 3 {
			kib := bash(t, r.dir, "command time -o peak -f %%M %s >/dev/null; cat peak", r.flash(t, "fast"))
			f.add(float64(number(t, kib)) / 1024)
		}
		return f
	}
	b.alone(peak("Peak memory of a flash"), 64)
	bash(t, r.dir, "for i in {1..10}; do cat raw; done >large; "+
		"%s image pack --quick large --out release --version v1.36.3; rm large", qemutest.Ctl(t))
	r.checksum = bash(t, r.dir, "sha256sum <release")[:64]
	b.alone(peak("The same at ten times the size"), 64)
}

func (b *bench) sizes(t *testing.T) {
	release, dir := realRelease(t, "").File(t), t.TempDir()
	bash(t, dir, "zstd -qd %s -o raw; debugfs -R 'dump %s ctl' raw", release, paths.Ctl)
	b.alone(once("`ctl` for arm64, stripped", "MB", megabytes(t, filepath.Join(dir, "ctl"))), 35)
	b.alone(once("The release file", "MB", megabytes(t, release)), 150)
}
