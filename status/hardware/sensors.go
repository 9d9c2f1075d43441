package hardware

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"monok8s.io/monok8s/internal/sysfs"
)

// WornOut is the Wear at which a disk should be replaced.
const WornOut = 0.8

// Disk is a physical disk.
type Disk struct {
	Name string
	// Written is the bytes written since the boot.
	Written int64
	// Wear is the part of its rated life that an eMMC has used, in steps of 0.1. Other disks have none.
	Wear *float64
}

// Disks returns those of the machine whose file system is at root. Only a physical disk has a device folder.
func Disks(root string) (disks []Disk) {
	const sectorSize, sectorsWritten = 512, 6
	for _, device := range sysfs.Glob(root, "/sys/block/*/device") {
		dir := filepath.Dir(device)
		stat := strings.Fields(sysfs.Text(dir, "stat"))
		// An eMMC's boot areas are listed as disks of their own.
		if len(stat) <= sectorsWritten || strings.Contains(filepath.Base(dir), "boot") {
			continue
		}
		sectors, _ := strconv.ParseInt(stat[sectorsWritten], 10, 64) // The kernel prints a number.
		disks = append(disks, Disk{Name: filepath.Base(dir), Written: sectors * sectorSize, Wear: wearOf(device)})
	}
	return disks
}

// wearOf returns the worst of an eMMC's estimates. Each life_time is 1 for up to a tenth of its life, and 11 for more
// than all of it. pre_eol_info is 2 once 80% of the spare blocks are used, and 3 at 90%.
func wearOf(device string) *float64 {
	var first, second, spare int
	// A value that is missing stays 0, which also means "not known" to the device.
	_, _ = fmt.Sscan(sysfs.Text(device, "life_time"), &first, &second)
	_, _ = fmt.Sscan(sysfs.Text(device, "pre_eol_info"), &spare)
	tenths := max(first, second) - 1
	if spare >= 2 {
		tenths = max(tenths, 6+spare)
	}
	if tenths < 0 {
		return nil
	}
	return new(float64(tenths) / 10)
}

// Temperature is the reading of one sensor.
type Temperature struct {
	// Sensor is unique in the machine, and Kind says what it measures.
	Sensor, Kind string
	Celsius      float64
	// Limit is the temperature from which the sensor counts as hot.
	Limit float64
}

// Temperatures reads the thermal zones and the hardware monitors. It leaves out a sensor that doesn't answer.
func Temperatures(root string) (all []Temperature) {
	add := func(file, sensor, kind string) {
		if millidegrees, err := strconv.Atoi(sysfs.Text(file)); err == nil {
			all = append(all, Temperature{sensor, kind, float64(millidegrees) / 1000, limitOf(file)})
		}
	}
	for _, zone := range sysfs.Glob(root, "/sys/class/thermal/thermal_zone*") {
		add(filepath.Join(zone, "temp"), filepath.Base(zone), sysfs.Text(zone, "type"))
	}
	for _, input := range sysfs.Glob(root, "/sys/class/hwmon/*/temp*_input") {
		monitor := filepath.Dir(input)
		sensor := filepath.Base(monitor) + "/" + strings.TrimSuffix(filepath.Base(input), "_input")
		add(input, sensor, sysfs.Text(monitor, "name"))
	}
	return all
}
