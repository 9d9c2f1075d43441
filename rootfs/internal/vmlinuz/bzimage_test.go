package vmlinuz

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

// The release becomes part of paths in the slot, so it must be one plain name.
func FuzzBzImageRelease(f *testing.F) {
	image := make([]byte, versionField+2)
	binary.LittleEndian.PutUint16(image[versionField:], uint16(len(image)-sectorSize))
	f.Add(append(image, "6.12.1+deb13-amd64 (a@example.test) #1 SMP"...))
	f.Fuzz(func(t *testing.T, image []byte) {
		if release, err := bzImageRelease(image); err == nil {
			require.Regexp(t, `^\d[^/\s\x00]+$`, release)
			require.Contains(t, string(image), release)
		}
	})
}
