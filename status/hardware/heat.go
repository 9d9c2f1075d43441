package hardware

import (
	"path/filepath"
	"strconv"
	"strings"

	"monok8s.io/monok8s/internal/sysfs"
)

const (
	// defaultLimit is for a sensor whose driver gives no limit.
	defaultLimit = 85
	// lowestLimit is the least that is believed. Firmware often has 0 for a limit that it doesn't use.
	lowestLimit = 60
	// A sensor is hot this far below the temperature at which the kernel slows the CPU, or switches the machine off.
	throttleMargin, criticalMargin = 5, 10
)

// limitOf returns the temperature from which a sensor counts as hot. input is the file with its reading.
func limitOf(input string) float64 {
	limit := 0.0
	lower := func(file string, margin float64) {
		millidegrees, _ := strconv.Atoi(sysfs.Text(file)) // A missing limit is 0.
		if celsius := float64(millidegrees) / 1000; celsius >= lowestLimit && (limit == 0 || celsius-margin < limit) {
			limit = celsius - margin
		}
	}
	lower(strings.TrimSuffix(input, "_input")+"_crit", criticalMargin)
	for _, trip := range sysfs.Glob(filepath.Dir(input), "trip_point_*_type") {
		switch file := strings.TrimSuffix(trip, "_type") + "_temp"; sysfs.Text(trip) {
		case "passive":
			lower(file, throttleMargin)
		case "hot", "critical":
			lower(file, criticalMargin)
		}
	}
	if limit == 0 {
		return defaultLimit
	}
	return limit
}
