package board

import (
	"slices"
	"strings"
)

// The part of a disk that belongs to the firmware. An install never writes there.
const (
	FirmwareStart = 4 << 10
	FirmwareEnd   = 32 << 20
)

// Environment says where U-Boot may keep its variables, as a single copy.
type Environment struct {
	Size int64 `yaml:"size"`
	// Places are alternatives: U-Boot reads one of them.
	Places []Place `yaml:"places"`
}

// Medium is a kind of storage.
type Medium string

// The media.
const (
	// Disk is the disk that monok8s is installed on.
	Disk Medium = "disk"
	// NOR is the board's flash chip.
	NOR Medium = "nor"
)

// Place is one possible location of the environment.
type Place struct {
	Name   string `yaml:"name"`
	Medium Medium `yaml:"medium"`
	// Offset is from the start of the whole disk or chip, not of a partition.
	Offset int64 `yaml:"offset"`
	// KernelArg, if set, is a kernel argument that only this environment passes to the recovery system.
	KernelArg string `yaml:"kernelArg"`
}

func (u UBoot) checkEnvironment(need func(ok bool, problem string)) {
	e := u.Environment
	need(!strings.ContainsAny(u.Bootcmd, "'\\\n\x00"),
		"uboot.bootcmd can't hold what a user couldn't type between single quotes")
	need((e.Size > 0) == (len(e.Places) > 0), "uboot.environment needs both a size and places")
	need(len(e.Places) == 0 || u.Bootcmd != "", "uboot.environment is of no use without uboot.bootcmd")
	for i, p := range e.Places {
		repeats := func(o Place) bool { return o.Name == p.Name || o.KernelArg != "" && o.KernelArg == p.KernelArg }
		need(p.Name != "" && !slices.ContainsFunc(e.Places[:i], repeats),
			"each of uboot.environment.places needs its own name and kernelArg")
		inFirmware := p.Offset >= FirmwareStart && p.Offset+e.Size <= FirmwareEnd
		need(p.Medium == NOR && p.Offset >= 0 || p.Medium == Disk && inFirmware,
			"the place "+p.Name+" must be on the medium nor, or on disk between 4 KiB and 32 MiB")
	}
}
