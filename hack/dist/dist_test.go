package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/hack/internal/buildflags"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/upgrade/catalog"
)

func TestMain(m *testing.M) { qemutest.Main(m) }

func planOf(t *testing.T, args ...string) []release {
	t.Helper()
	flags, err := buildflags.Parse(args)
	require.NoError(t, err)
	return plan(flags, board.QEMU)
}

func TestStockReleaseTakesNoneOfAnothersInputs(t *testing.T) {
	for args, want := range map[string][]string{
		"--board qemu-aarch64 --base debian --kube 1.35 --mirror m": {": --board qemu-aarch64 --kube 1.35 --mirror m"},
		"--board mono-gateway-dk --kernel k --mirror m --key s": {
			": --board mono-gateway-dk --kernel k --mirror m --key s", ": --board qemu-aarch64 --mirror m --key s",
		},
		"--base alpine --mirror m --version v1.36.3-r2": {
			"-alpine: --base alpine --mirror m --version v1.36.3-r2", ": --board qemu-aarch64 --version v1.36.3-r2",
		},
		"--rootfs r --tools a --tools b": {"-custom: --rootfs r --tools a --tools b", ": --board qemu-aarch64"},
	} {
		var got []string
		for _, r := range planOf(t, strings.Fields(args)...) {
			got = append(got, r.suffix+": "+strings.Join(r.flags.Args(), " "))
		}
		assert.Equal(t, want, got, args)
	}
}

func TestBoardThatIsLeftOutIsNamedWithWhatItNeeds(t *testing.T) {
	notes, err := leftOut(planOf(t))
	require.NoError(t, err)
	assert.Regexp(t, `mono-gateway-dk\.dtb:\n  make dist BOARD=mono-gateway-dk KERNEL=.* DTB=`, strings.Join(notes, "\n"))
	notes, err = leftOut(planOf(t, "--board", "mono-gateway-dk"))
	require.NoError(t, err)
	assert.NotRegexp(t, "mono-gateway-dk|qemu-aarch64", strings.Join(notes, "\n"))
}

func TestEveryBoardWithAStockKernelGetsARelease(t *testing.T) {
	flags, err := buildflags.Parse([]string{"--board", board.UEFIAmd64, "--manifests", "shop"})
	require.NoError(t, err)
	var got []string
	for _, r := range plan(flags, stockBoards...) {
		got = append(got, r.board()+r.suffix)
	}
	assert.Equal(t, []string{"uefi-amd64-custom", "qemu-aarch64", "uefi-amd64", "uefi-arm64", "raspberry-pi-4"}, got)
}

func TestDiskImageIsMadeUnlessItWouldDestroyFirmware(t *testing.T) {
	release := disktest.UEFIRelease(t, disk.File{Name: "EFI/BOOT/BOOTX64.EFI"})
	path := strings.TrimSuffix(release, ".img.zst") + ".disk.img"
	require.NoError(t, addDiskImage(t.Context(), "mono-gateway-dk", release))
	assert.NoFileExists(t, path)

	require.NoError(t, addDiskImage(t.Context(), board.UEFIAmd64, release))
	layout, err := disk.Read(path)
	require.NoError(t, err)
	assert.Less(t, layout.Data.Offset+layout.Data.Size, int64(7_600_000_000), "it doesn't fit a card of 8 GB")
	assert.Greater(t, layout.Data.Size, int64(2<<30))
}

func TestFolderOfDownloads(t *testing.T) {
	d := dist{
		source: "../..", ctl: qemutest.Ctl(t), out: filepath.Join(t.TempDir(), "dist"), log: t.Output(),
		platforms: []platform{{"linux", "arm64"}}, // The release has compiled this platform's packages already.
		buildArgs: []string{"--quick"},
	}
	write := func(more ...string) error {
		args := []string{"--kube", "none", "--version", "v1.36.3-r4", "--mirror", os.Getenv("MONOK8S_MIRROR")}
		return d.write(t.Context(), planOf(t, append(args, more...)...))
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(d.out, name))
		require.NoError(t, err)
		return data
	}
	const stock, custom = "monok8s-v1.36.3-r4-qemu-aarch64.img.zst", "monok8s-v1.36.3-r4-qemu-aarch64-custom.img.zst"
	overlay := t.TempDir()
	require.NoError(t, durable.WriteFile(filepath.Join(overlay, "etc/motd"), []byte("mine"), 0o644))
	require.NoError(t, write("--overlay", overlay))

	checked, err := command.Command{
		Name: "sha256sum", Args: []string{"--strict", "-c", "SHA256SUMS"}, Dir: d.out, Env: []string{"LC_ALL=C"},
	}.Run(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"catalog-custom.yaml", "catalog.yaml", "ctl-linux-arm64", custom, stock, "monok8s.openrc", ""},
		strings.Split(string(checked), ": OK\n"))
	assert.False(t, bytes.Equal(read(stock), read(custom)), "the two releases are one")
	assert.True(t, bytes.Contains(read("ctl-linux-arm64"), []byte("v1.36.3-r4\x00")), "ctl isn't stamped")
	for name, file := range map[string]string{"catalog.yaml": stock, "catalog-custom.yaml": custom} {
		info, err := image.Inspect(t.Context(), filepath.Join(d.out, file), nil)
		require.NoError(t, err)
		listed, err := catalog.Parse(name, read(name))
		require.NoError(t, err)
		assert.Equal(t, catalog.Catalog{Stable: "v1.36.3-r4", Images: []catalog.Image{
			{Version: info.Version, URL: file, Checksum: info.Checksum, IndexChecksum: info.IndexChecksum, Board: board.QEMU},
		}}, listed)
	}

	sums := string(read("SHA256SUMS"))
	require.ErrorContains(t, write("--board", "toaster"), "unknown board")
	assert.Equal(t, sums, string(read("SHA256SUMS")), "a run that fails leaves the last one's files")
	assert.NoDirExists(t, d.out+".partial")

	require.NoError(t, write())
	assert.NoFileExists(t, filepath.Join(d.out, custom))
	for line := range strings.Lines(sums) {
		assert.Equal(t, !strings.Contains(line, "-custom"), bytes.Contains(read("SHA256SUMS"), []byte(line)), line)
	}
}
