package disk_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/internal/paths"
)

var (
	shim       = disk.File{Name: "EFI/BOOT/BOOTX64.EFI", Data: bytes.Repeat([]byte("shim"), 5000)}
	grub       = disk.File{Name: "EFI/BOOT/grubx64.efi", Data: []byte("grub")}
	siteConfig = []disk.File{{Name: "monok8s.yaml", Data: []byte("config")}}
)

func installUEFI(t *testing.T, opts disk.InstallOptions) disk.Layout {
	opts.Image, opts.Config = disktest.UEFIRelease(t, shim, grub), siteConfig
	return install(t, opts)
}

func fsck(t *testing.T, l disk.Layout, p disk.Partition) {
	t.Helper()
	volume := t.TempDir() + "/volume"
	writeAt(t, volume, 0, readAt(t, l.Path, p.Offset, mib))
	require.NoError(t, os.Truncate(volume, p.Size))
	tool(t, "fsck.fat", "-n", volume)
}

func assertBootsUEFI(t *testing.T, l disk.Layout) {
	t.Helper()
	assert.Contains(t, tool(t, "sgdisk", "--verify", l.Path), "No problems found")
	listing := regexp.MustCompile(` +`).ReplaceAllString(tool(t, "sgdisk", "--print", l.Path), " ")
	assert.Regexp(t, `(?s)holds up to 128 entries.*64.0 MiB EF00 boot`, listing)
	for _, f := range []disk.File{shim, grub} {
		assert.Equal(t, string(f.Data), mtools(t, l, "mtype", "::"+f.Name))
	}
	assert.Contains(t, mtools(t, l, "mtype", "::EFI/debian/grub.cfg"), "monok8s boot script")
	fsck(t, l, l.Boot)
	fsck(t, l, l.BootState)
	state, err := l.State().Read()
	require.NoError(t, err)
	assert.Equal(t, bootenv.State{Sequence: 1, Committed: bootenv.A}, state)
}

func TestUEFIDiskHasTheReleasesLoader(t *testing.T) {
	l := installUEFI(t, disk.InstallOptions{})
	assertBootsUEFI(t, l)

	other := []disk.File{{Name: "cluster.env", Data: []byte("other")}}
	require.NoError(t, disk.ReplaceConfig(l.Path, other))
	assertBootsUEFI(t, l)
	files, err := l.BootFiles(notScript)
	require.NoError(t, err)
	assert.Equal(t, other, files)
}

func TestReleaseWithABadLoaderIsRefused(t *testing.T) {
	none := disktest.Manifest("v1.36.3")
	none.Board, none.Arch, none.Formats.BootState = "uefi-amd64", "amd64", bootenv.GRUBFormat
	huge, err := disk.PackBootFiles([]disk.File{grub})
	require.NoError(t, err)
	binary.LittleEndian.PutUint32(huge[bytes.Index(huge, []byte("PK\x01\x02"))+24:], 65*mib) // The file's size.
	for cause, release := range map[string]string{
		"has no boot loader":    disktest.Release(t, none),
		"the boot loader in":    disktest.UEFIRelease(t, disk.File{Name: "../up"}),
		"doesn't fit":           disktest.Release(t, none, disk.File{Name: paths.BootFiles, Data: huge}),
		`two files named "efi"`: disktest.UEFIRelease(t, disk.File{Name: "efi"}),
	} {
		path := t.TempDir() + "/disk.img"
		assert.ErrorContains(t, disk.Install(t.Context(), disk.InstallOptions{Disk: path, Image: release}), cause)
		assert.NoFileExists(t, path)
	}
}

func TestNodeInstallsTheReleaseThatItRuns(t *testing.T) {
	stick := installUEFI(t, disk.InstallOptions{})
	opts := disk.InstallOptions{Disk: t.TempDir() + "/internal", Running: &disk.RunningSlot{Disk: stick, Slot: bootenv.A}}
	require.NoError(t, disk.Install(t.Context(), opts))
	internal, err := disk.Read(opts.Disk)
	require.NoError(t, err)
	assertBootsUEFI(t, internal)
	assert.True(t, bytes.Equal(readAt(t, stick.Path, stick.SlotA.Offset, 4*mib),
		readAt(t, opts.Disk, internal.SlotA.Offset, 4*mib)))

	opts.Disk = t.TempDir() + "/second"
	for cause, at := range map[string]int64{"its verity tree is damaged": mib + 100, "its verity root hash": mib - 100} {
		good := readAt(t, stick.Path, stick.SlotA.Offset+at, 3)
		writeAt(t, stick.Path, stick.SlotA.Offset+at, []byte("rot"))
		assert.ErrorContains(t, disk.Install(t.Context(), opts), cause)
		assert.NoFileExists(t, opts.Disk)
		writeAt(t, stick.Path, stick.SlotA.Offset+at, good)
	}
}

func TestScriptIsReplacedAndNothingElse(t *testing.T) {
	l := install(t, disk.InstallOptions{Config: siteConfig})
	old, script := mtools(t, l, "mtype", "::boot.scr"), bytes.Repeat([]byte("new script\n"), 1000)
	before := readAt(t, l.Path, l.Boot.Offset, mib)
	require.NoError(t, l.ReplaceBootFile(disk.File{Name: bootenv.ScriptName, Data: script}))
	assert.Equal(t, string(script), mtools(t, l, "mtype", "::boot.scr"))
	assert.Equal(t, "config", mtools(t, l, "mtype", "::monok8s.yaml"))

	// Without the last write, which is to the root folder's first sector, the old script is whole.
	const root = (8 + 2*128) * 512
	writeAt(t, l.Path, l.Boot.Offset+root, before[root:root+512])
	assert.Equal(t, old, mtools(t, l, "mtype", "::boot.scr"))

	withGRUB := installUEFI(t, disk.InstallOptions{})
	assert.ErrorContains(t, withGRUB.ReplaceBootFile(disk.File{Name: bootenv.ScriptName, Data: script}), "no such file")
}
