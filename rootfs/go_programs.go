package rootfs

import (
	"bytes"
	"fmt"

	"github.com/u-root/u-root/pkg/cpio"

	"monok8s.io/monok8s/image/sbom"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/oci"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// goPrograms returns the Go programs in a slot, in its initramfs and in the control plane's images.
func goPrograms(slot tree.Tree, arch string) ([]sbom.Program, error) {
	initramfs, _ := slot.Read(paths.Initramfs)
	programs := append(goProgramsIn(slot, ""), initramfsPrograms(initramfs)...)
	if _, hasImages := slot[paths.SlotImages]; !hasImages {
		return programs, nil
	}
	images, err := oci.ControlPlaneFiles(slot, arch)
	if err != nil {
		return nil, fmt.Errorf("listing the slot's programs: %w", err)
	}
	for ref, files := range images {
		programs = append(programs, goProgramsIn(files, ref+":")...)
	}
	return programs, nil
}

// goProgramsIn returns the Go programs among files, with prefix before each path.
func goProgramsIn(files tree.Tree, prefix string) (programs []sbom.Program) {
	for name, node := range files {
		if !node.Mode.IsRegular() || node.Mode&0o111 == 0 {
			continue
		}
		if p, ok := sbom.ReadProgram(prefix+name, bytes.NewReader(node.Data)); ok {
			programs = append(programs, p)
		}
	}
	return programs
}

// initramfsPrograms finds nothing in an overlay's initramfs that is not a plain cpio archive.
func initramfsPrograms(initramfs []byte) (programs []sbom.Program) {
	archive := cpio.Newc.Reader(bytes.NewReader(initramfs))
	for {
		record, err := archive.ReadRecord()
		if err != nil {
			return programs
		}
		if p, ok := sbom.ReadProgram(paths.Initramfs+":/"+record.Name, record); ok {
			programs = append(programs, p)
		}
	}
}
