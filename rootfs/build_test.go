package rootfs

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/u-root/u-root/pkg/cpio"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/sbom"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/rootfs/internal/base"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

const testBoard = "qemu-aarch64"

func folderWith(t *testing.T, name, content string) string {
	dir := t.TempDir()
	require.NoError(t, durable.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	return dir
}

func TestReleaseWithoutKubernetes(t *testing.T) {
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	t.Setenv("SOURCE_DATE_EPOCH", "1700000000")
	o := Options{
		Board: testBoard, Version: version.MustParse("v1.36.3-r7"), Source: "..", Out: t.TempDir(),
		Overlay: folderWith(t, paths.KernelArgs, "the overlay's"), Log: t.Output(), PackOptions: image.PackOptions{Quick: true},
	}
	built, err := Build(t.Context(), o)
	require.NoError(t, err)
	m := built.Manifest
	require.Len(t, must(os.ReadDir(o.Out)), 1)
	release := filepath.Join(o.Out, "monok8s-v1.36.3-r7-qemu-aarch64.img.zst")
	slot := filepath.Join(t.TempDir(), "slot")
	_, err = image.Flash(t.Context(), image.FlashOptions{Source: release, Dest: slot})
	require.NoError(t, err)
	debugfs := func(request string) []byte { return must(command.Run(t.Context(), "debugfs", "-R", request, slot)) }

	t.Run("has a manifest", func(t *testing.T) {
		assert.Equal(t, m, must(image.Inspect(t.Context(), release, nil)).Manifest)
		assert.Equal(t, "2023-11-14T22:13:20Z", m.BuildTime)
		assert.NotNil(t, m.Verity)
		assert.Nil(t, m.Kubernetes)
	})
	t.Run("has an SBOM", func(t *testing.T) {
		d := sbomOf(t, release)
		assert.Equal(t, must(sbom.Parse(debugfs("cat "+paths.SBOM))), d)
		assert.Contains(t, component(d, "libc6").PURL, "pkg:deb/debian/libc6@2.")
		assert.Contains(t, component(d, "libc6").Licenses, licensed("LGPL-2.1-or-later"))
		assert.NotZero(t, component(d, "ca-certificates"))
		assert.Zero(t, component(d, "systemd"), "it is fetched, and pruned")
		assert.Contains(t, component(d, "github.com/spf13/cobra").Licenses, licensed("Apache-2.0"))
		assert.Equal(t, []string{"--overlay"}, d.Unlisted())
	})
	t.Run("is a sound file system", func(t *testing.T) {
		// tar2ext4 leaves the end of its inode bitmaps clear, which only a writer would mind.
		report, _ := command.Run(t.Context(), "e2fsck", "-fn", slot)
		assert.Contains(t, string(report), "Pass 5")
		assert.NotContains(t, strings.ReplaceAll(string(report), "Padding at end of inode bitmap is not set. Fix?", ""), "?")
		for _, dir := range mountPoints {
			assert.Contains(t, string(debugfs("stat "+dir)), "Type: directory", dir)
		}
		assert.Contains(t, string(debugfs("cat /etc/os-release")), "VERSION_ID=v1.36.3-r7\n")
		assert.Contains(t, string(debugfs("cat /etc/modules")), "virtio_net\n")
		zone, offset := time.Now().In(must(time.LoadLocationFromTZData("", debugfs("cat /etc/localtime")))).Zone()
		assert.Equal(t, "UTC 0", fmt.Sprint(zone, " ", offset))
		assert.Equal(t, "the overlay's", string(debugfs("cat "+paths.KernelArgs)))
		assert.True(t, bytes.Contains(debugfs("cat "+paths.Ctl), []byte("v1.36.3-r7\x00")), "ctl isn't stamped")
	})
	t.Run("has ctl on a block's boundary in its initramfs, where the two copies share chunks", func(t *testing.T) {
		assert.Zero(t, bytes.Index(debugfs("cat "+paths.Initramfs), debugfs("cat "+paths.Ctl))%4096)
	})
	t.Run("has an initramfs with each folder before its files", func(t *testing.T) {
		names := []string{"."}
		archive := cpio.Newc.Reader(bytes.NewReader(debugfs("cat " + paths.Initramfs)))
		for _, record := range must(cpio.ReadAllRecords(archive)) {
			assert.Contains(t, names, filepath.Dir(record.Name))
			names = append(names, record.Name)
		}
		assert.Subset(t, names, []string{
			"init", "dev/console", "lib/firmware", paths.EarlyDrivers[1:], "modules/virtio_blk.ko", "modules/jbd2.ko",
		})
	})
}

func TestWrongOptionsAreRefusedBeforeAnyWork(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("MONOK8S_CACHE", cache)
	for cause, change := range map[string]func(*Options){
		"can't be called v1.37.0-r1": func(o *Options) { o.Kube, o.Version = "1.36", version.MustParse("v1.37.0-r1") },
		"no payload for Kubernetes":  func(o *Options) { o.Kube = "1.2" },
		"unknown board":              func(o *Options) { o.Board = "toaster" },
		"not a checkout":             func(o *Options) { o.Source = t.TempDir() },
		"overlay":                    func(o *Options) { o.Overlay = filepath.Join(t.TempDir(), "missing") },
		"--kube none leaves out": func(o *Options) {
			o.Manifests = folderWith(t, "a.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}")
		},
		"unknown base":             func(o *Options) { o.Base = "toaster" },
		"unknown runtime":          func(o *Options) { o.Runtime = "toaster" },
		"--dtb would do nothing":   func(o *Options) { o.DTB = "board.dtb" },
		"--mirror and --repo-keys": func(o *Options) { o.Rootfs, o.Mirror = "root.tar", "mirror" },
		"--tools: stat":            func(o *Options) { o.Tools = []string{filepath.Join(t.TempDir(), "missing")} },
		"not a directory":          func(o *Options) { o.Out = filepath.Join(folderWith(t, "file", ""), "file", "release") },
	} {
		o := Options{Board: testBoard, Source: "..", Out: t.TempDir()}
		change(&o)
		_, err := Build(t.Context(), o)
		assert.ErrorContains(t, err, cause)
	}
	assert.Empty(t, must(os.ReadDir(cache)))
}

func TestCRIOIsTheRuntimeWhereverThereIsOne(t *testing.T) {
	// crun stands in for each, as a program that the base can run.
	tools := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(tools, "bin"), 0o755))
	for _, name := range crioTools {
		require.NoError(t, os.Symlink("/usr/bin/crun", filepath.Join(tools, "bin", name)))
	}
	pruned := func(runtime string, tools ...string) (base.Pruned, error) {
		o := Options{Board: testBoard, Source: "..", Kube: "1.36", Runtime: runtime, Tools: tools}
		return must(newBuilder(t.Context(), o)).pruneBase(t.Context())
	}
	assert.Equal(t, crio, runtimeOf(must(pruned("", tools)).Files))
	assert.Equal(t, containerd, runtimeOf(must(pruned(containerd, tools)).Files))
	_, err := pruned(crio)
	assert.ErrorContains(t, err, "no program crio\n  no program conmon\n  no program pinns\n")
}

func TestOverlayFileUnderAMountPointIsRefused(t *testing.T) {
	overlay := must(tree.ReadDir(folderWith(t, "opt/cni/bin/mine", "")))
	assert.ErrorContains(t, applyOverlay(tree.Tree{}, overlay), "/opt/cni/bin/mine would be hidden")
}

func TestKernelThatWouldOverwriteTheInitramfsIsRefused(t *testing.T) {
	b := board.Board{UBoot: board.UBoot{KernelAddress: 100, InitramfsAddress: 110}}
	assert.NoError(t, checkLoadable(tree.Tree{paths.Kernel: tree.File(make([]byte, 10))}, b))
	assert.ErrorContains(t, checkLoadable(tree.Tree{paths.Kernel: tree.File(make([]byte, 11))}, b),
		"/boot/kernel is 11 bytes")
}
