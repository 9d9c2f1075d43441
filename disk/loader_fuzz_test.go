package disk

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzBootFiles changes the archive of a release's boot loader.
func FuzzBootFiles(f *testing.F) {
	valid, err := PackBootFiles([]File{{"EFI/BOOT/BOOTX64.EFI", []byte("shim")}, {"config.txt", []byte("arm_64bit=1")}})
	require.NoError(f, err)
	f.Add(valid)
	f.Fuzz(func(t *testing.T, archive []byte) {
		files, err := unpackBootFiles(io.NewSectionReader(bytes.NewReader(archive), 0, int64(len(archive))))
		if err != nil {
			return
		}
		size := 0
		for _, file := range files {
			size += len(file.Data)
		}
		require.LessOrEqual(t, size, bootSize)

		p := Partition{Size: bootSize}
		volume, err := makeFAT(p, files)
		if err != nil {
			return
		}
		inRoot, err := readFAT(io.NewSectionReader(sparseVolume(volume), 0, p.Size), func(string) bool { return true })
		require.NoError(t, err)
		for _, file := range inRoot {
			require.Contains(t, files, file)
		}
	})
}
