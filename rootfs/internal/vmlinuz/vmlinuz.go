// Package vmlinuz reads a kernel as distributions ship it, and its config.
package vmlinuz

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"

	"monok8s.io/monok8s/rootfs/internal/unpack"
)

// Kernel is an uncompressed Image, the only format that booti can start in every U-Boot. For amd64 it is a bzImage,
// which unpacks itself. A file that is in that format already is unchanged, so its signature stays valid.
type Kernel struct {
	Image []byte
	// Release is what uname -r prints.
	Release string
}

type mark struct {
	offset int
	magic  string
}

func (m mark) in(data []byte) bool {
	return len(data) > m.offset && bytes.HasPrefix(data[m.offset:], []byte(m.magic))
}

var (
	architectures = []struct {
		name string
		mark
	}{
		{"arm64", mark{0x38, "ARM\x64"}},
		{"riscv64", mark{0x38, "RSC\x05"}},
		{"arm", mark{0x24, "\x18\x28\x6f\x01"}},
		{"amd64", mark{0x202, "HdrS"}},
	}
	zboot   = mark{0, "MZ\x00\x00zimg"}
	vmlinux = mark{0, "\x7fELF"}
	banner  = regexp.MustCompile(`Linux version (\d+\.\d+[!-.0-~]*) \(`)
)

// Parse unpacks a kernel, and makes sure that it is one for arch.
func Parse(data []byte, arch string) (Kernel, error) {
	image, err := unpack.Embedded(data)
	if err == nil && zboot.in(image) {
		image, err = unwrap(image)
	}
	if err != nil {
		return Kernel{}, fmt.Errorf("unpacking it: %w", err)
	}
	if err := checkArch(image, arch); err != nil {
		return Kernel{}, err
	}
	if arch == "amd64" {
		release, err := bzImageRelease(image)
		return Kernel{Image: image, Release: release}, err
	}
	release := banner.FindSubmatch(image)
	if release == nil {
		return Kernel{}, errors.New(`it has a kernel's header but no "Linux version" line; it may be cut short`)
	}
	return Kernel{Image: image, Release: string(release[1])}, nil
}

// unwrap takes the Image out of the EFI program that would unpack it at boot.
func unwrap(data []byte) ([]byte, error) {
	const headerSize = 0x40
	if len(data) < headerSize {
		return nil, errors.New("its EFI zboot header is cut short")
	}
	start, size := uint64(binary.LittleEndian.Uint32(data[8:])), uint64(binary.LittleEndian.Uint32(data[12:]))
	if start+size > uint64(len(data)) {
		return nil, errors.New("its EFI zboot payload is cut short")
	}
	switch method, _, _ := bytes.Cut(data[24:0x38], []byte{0}); {
	case string(method) == "gzip":
		return unpack.Embedded(data[start:])
	case bytes.HasPrefix(method, []byte("zstd")), bytes.HasPrefix(method, []byte("xz")):
		return unpack.Bytes(data[start : start+size])
	default:
		return nil, fmt.Errorf("its EFI zboot payload is compressed with %q; give the kernel build's plain Image", method)
	}
}

func checkArch(image []byte, arch string) error {
	for _, a := range architectures {
		if !a.in(image) {
			continue
		}
		if a.name != arch {
			return fmt.Errorf("it is a kernel for %s, and the board is %s", a.name, arch)
		}
		return nil
	}
	if arch == "amd64" {
		return errors.New("it is not a bzImage; give the kernel build's arch/x86/boot/bzImage, or a distribution's vmlinuz")
	}
	if vmlinux.in(image) {
		return fmt.Errorf("it is an ELF file, which U-Boot can't start; give the kernel build's arch/%s/boot/Image", arch)
	}
	return fmt.Errorf("it is not a Linux kernel; "+
		"give an %s Image, plain, compressed with gzip, xz or zstd, or wrapped for EFI", arch)
}

// EmbeddedConfig returns the config that CONFIG_IKCONFIG=y puts in a kernel.
func (k Kernel) EmbeddedConfig() ([]byte, bool) {
	_, rest, ok := bytes.Cut(k.Image, []byte("IKCFG_ST\x1f\x8b"))
	if !ok {
		return nil, false
	}
	config, err := unpack.Embedded(k.Image[len(k.Image)-len(rest)-2:])
	return config, err == nil
}
