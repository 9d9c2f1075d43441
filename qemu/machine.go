package qemu

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
)

// machine is the QEMU machine that stands for a board.
type machine struct {
	program, arch string
	// packages are Debian's names for QEMU and the firmware.
	packages string
	args     []string
	// emulatedCPU is a real processor. QEMU's "max" adds features that are slow to emulate.
	emulatedCPU string
	// variables is the store of a UEFI firmware. U-Boot has none.
	firmware, variables string
	// firmwareDone is what the firmware prints when it is ready to boot.
	firmwareDone string
}

// noBootMenu skips the seconds for which UEFI waits for a key.
var noBootMenu = []string{"-boot", "menu=on,splash-time=0"}

var machines = map[string]machine{
	board.QEMU: {
		program: "qemu-system-aarch64", arch: "arm64", packages: "qemu-system-arm u-boot-qemu",
		// The guest reads the device tree, which has the power button only while ACPI is off.
		args: []string{"-machine", "virt,gic-version=max,acpi=off"}, emulatedCPU: "cortex-a72",
		firmware: "/usr/lib/u-boot/qemu_arm64/u-boot.bin", firmwareDone: Countdown,
	},
	board.UEFIArm64: {
		program: "qemu-system-aarch64", arch: "arm64", packages: "qemu-system-arm qemu-efi-aarch64",
		args: append([]string{"-machine", "virt,gic-version=max"}, noBootMenu...), emulatedCPU: "cortex-a72",
		firmware: "/usr/share/AAVMF/AAVMF_CODE.fd", variables: "/usr/share/AAVMF/AAVMF_VARS.fd", firmwareDone: "BdsDxe",
	},
	board.UEFIAmd64: {
		program: "qemu-system-x86_64", arch: "amd64", packages: "qemu-system-x86 ovmf",
		args: append([]string{"-machine", "q35", "-device", "VGA,romfile="}, noBootMenu...), emulatedCPU: "Westmere",
		firmware: "/usr/share/OVMF/OVMF_CODE_4M.fd", variables: "/usr/share/OVMF/OVMF_VARS_4M.fd", firmwareDone: "BdsDxe",
	},
}

func machineFor(boardName string, secureBoot bool) (machine, error) {
	m, ok := machines[boardName]
	switch {
	case !ok:
		return m, fmt.Errorf("it is for the board %s; a VM takes a release for one of %s",
			boardName, strings.Join(slices.Sorted(maps.Keys(machines)), ", "))
	case secureBoot && boardName != board.UEFIAmd64:
		return m, fmt.Errorf("a VM has Secure Boot only on the board %s, not on %s", board.UEFIAmd64, boardName)
	case secureBoot:
		// This firmware trusts Microsoft's keys, as a PC's does.
		m.firmware, m.variables = "/usr/share/OVMF/OVMF_CODE_4M.ms.fd", "/usr/share/OVMF/OVMF_VARS_4M.ms.fd"
		m.args = slices.Concat(m.args,
			[]string{"-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"})
	}
	return m, nil
}

// boardOf returns the board of the releases on a disk. If no slot is readable, it returns the default board, whose
// loader then reports that.
func boardOf(diskPath string) string {
	layout, err := disk.Read(diskPath)
	if err != nil {
		return board.QEMU
	}
	a, _ := layout.Manifest(bootenv.A)
	b, _ := layout.Manifest(bootenv.B)
	return cmp.Or(a.Board, b.Board, board.QEMU)
}

// Bus is how a disk is attached to a VM.
type Bus string

// The buses. U-Boot's VM boots only from Virtio.
const (
	Virtio     Bus = ""
	NVMe       Bus = "nvme"
	AHCI       Bus = "ahci"
	USB        Bus = "usb"
	VirtioSCSI Bus = "virtio-scsi"
)

// attach returns the arguments that plug in a drive. The firmware tries the drive with the lowest order first.
func (b Bus) attach(drive string, order int) []string {
	controller, device := "", "virtio-blk-pci"
	switch b {
	case Virtio:
	case NVMe:
		device = "nvme,serial=" + drive
	case AHCI:
		controller, device = "ahci", "ide-hd,bus="+drive+"-bus.0"
	case USB:
		controller, device = "qemu-xhci", "usb-storage,bus="+drive+"-bus.0"
	case VirtioSCSI:
		controller, device = "virtio-scsi-pci", "scsi-hd,bus="+drive+"-bus.0"
	}
	args := []string{"-device", fmt.Sprintf("%s,drive=%s,bootindex=%d", device, drive, order)}
	if controller == "" {
		return args
	}
	return append([]string{"-device", controller + ",id=" + drive + "-bus"}, args...)
}
