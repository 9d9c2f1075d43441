package vmlinuz

import (
	"bytes"
	"encoding/binary"
	"errors"
	"regexp"
)

// The offsets of the fields of a bzImage's header, from the kernel's Documentation/arch/x86/boot.rst.
const (
	setupSectorsField = 0x1f1
	systemSizeField   = 0x1f4 // in units of 16 bytes
	versionField      = 0x20e // the offset of a string, from the end of the first sector
	sectorSize        = 512
)

var bzImageVersion = regexp.MustCompile(`^(\d+\.\d+[!-.0-~]*) \(`)

// bzImageRelease reads the release from the header, because the kernel's banner is in the compressed part.
func bzImageRelease(image []byte) (string, error) {
	if len(image) < versionField+2 {
		return "", errors.New("its bzImage header is cut short")
	}
	const unit = 16
	size := (int(image[setupSectorsField])+1)*sectorSize + int(binary.LittleEndian.Uint32(image[systemSizeField:]))*unit
	if len(image) <= size-unit {
		return "", errors.New("it is a bzImage that is cut short")
	}
	start := min(sectorSize+int(binary.LittleEndian.Uint16(image[versionField:])), len(image))
	version, _, _ := bytes.Cut(image[start:], []byte{0})
	release := bzImageVersion.FindSubmatch(version)
	if release == nil {
		return "", errors.New("it has a bzImage's header, but no version there")
	}
	return string(release[1]), nil
}
