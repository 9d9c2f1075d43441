// Package disktest makes tiny slots and releases for tests. They have a real
// file system, verity tree and manifest, but only the files that a test gives.
package disktest

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
)

// Board is the board that Manifest names.
const Board = board.QEMU

// Manifest describes a release without Kubernetes.
func Manifest(v string) manifest.Manifest {
	return manifest.Manifest{
		Version: version.MustParse(v), Board: Board, Arch: "arm64",
		Formats: manifest.Formats{Release: image.Format, Disk: disk.Format, BootState: bootenv.Format},
	}
}

// Ext4 returns the path of a 1 MiB file system. The files' names are absolute paths in it.
func Ext4(t testing.TB, files ...disk.File) string {
	t.Helper()
	root, path := t.TempDir(), filepath.Join(t.TempDir(), "slot")
	for _, f := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(root+f.Name), 0o755))
		require.NoError(t, os.WriteFile(root+f.Name, f.Data, 0o644))
	}
	// A user's PATH often lacks sbin.
	_, err := command.Run(t.Context(), "/sbin/mke2fs",
		"-q", "-t", "ext4", "-b", "4096", "-O", "^has_journal", "-d", root, path, "1M")
	require.NoError(t, err)
	return path
}

// Release returns the path of an unsigned release file that holds files.
func Release(t testing.TB, m manifest.Manifest, files ...disk.File) string {
	t.Helper()
	slot := Ext4(t, files...)
	var err error
	if i := slices.IndexFunc(files, func(f disk.File) bool { return f.Name == paths.BootFiles }); i >= 0 {
		m.BootFiles, err = disk.Locate(slot, files[i])
		require.NoError(t, err)
	}
	m, err = disk.SealSlot(slot, m, nil)
	require.NoError(t, err)
	require.NoError(t, image.Pack(t.Context(), slot, slot+".img.zst", m, image.PackOptions{}))
	return slot + ".img.zst"
}

// UEFIRelease returns the path of a release for uefi-amd64 whose boot loader is the given files.
func UEFIRelease(t testing.TB, loader ...disk.File) string {
	t.Helper()
	archive, err := disk.PackBootFiles(loader)
	require.NoError(t, err)
	m := Manifest("v1.36.3")
	m.Board, m.Arch, m.Formats.BootState = board.UEFIAmd64, "amd64", bootenv.GRUBFormat
	return Release(t, m, disk.File{Name: paths.BootFiles, Data: archive})
}
