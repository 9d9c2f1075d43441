package hardware

import (
	"os"
	"path/filepath"

	"monok8s.io/monok8s/internal/drivers"
	"monok8s.io/monok8s/internal/fan"
	"monok8s.io/monok8s/internal/paths"
)

// Devices is the state of a machine's devices.
type Devices struct {
	Temperatures []Temperature
	// OwnKernel is false in a sandbox and under another init. The devices are then the host's to look after, and the
	// fields below are empty.
	OwnKernel bool
	// DriverProblems are the drivers that have failed to load, or lack firmware.
	DriverProblems []string
	// Driverless are the network cards and disks that no driver has taken.
	Driverless []string
	// FanError says what is wrong with the fan that init drives.
	FanError error
}

// DevicesOf reads those of the machine whose file system is at root.
func DevicesOf(root string) Devices {
	d := Devices{Temperatures: Temperatures(root)}
	// Only a release that has a kernel has an index of its drivers.
	if _, err := os.Stat(filepath.Join(root, paths.Drivers)); err != nil {
		return d
	}
	d.OwnKernel, d.DriverProblems, d.Driverless = true, drivers.Problems(root), drivers.Driverless(root)
	setting, err := fan.Read(filepath.Join(root, paths.Fan))
	if d.FanError = err; err == nil && setting != nil {
		d.FanError = fan.Fan{Setting: *setting, Root: root}.Check()
	}
	return d
}
