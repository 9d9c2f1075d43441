package doctor

import (
	"maps"
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/status/hardware"
)

type files map[string]string

const (
	zone    = "/sys/class/thermal/thermal_zone0/"
	monitor = "/sys/class/hwmon/hwmon0/"
	card    = "/sys/bus/pci/devices/0000:01:00.0/"
)

// warningsOf returns the warnings for a healthy machine with some files changed. An empty file is left out.
func warningsOf(t *testing.T, watchdog string, changes files) (warnings string) {
	all := files{
		paths.Drivers: "{}", zone + "type": "cores", zone + "temp": "79000",
		zone + "trip_point_0_type": "active", zone + "trip_point_0_temp": "60000",
		zone + "trip_point_1_type": "passive", zone + "trip_point_1_temp": "85000",
		zone + "trip_point_2_type": "critical", zone + "trip_point_2_temp": "95000",
		monitor + "name": "cpu", monitor + "temp1_input": "89000", monitor + "temp1_crit": "100000",
		card + "class": "0x020000", card + "modalias": "pci:v00001D6Ad000007B1", card + "driver": "a link",
		"/sys/bus/pci/devices/0000:00:02.0/class": "0x030000",
	}
	maps.Copy(all, changes)
	root, tree := t.TempDir(), fstest.MapFS{}
	for name, text := range all {
		if text != "" {
			tree[name[1:]] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
	}
	require.NoError(t, os.CopyFS(root, tree))
	facts := healthy()
	facts.Devices, facts.Report.Watchdog = hardware.DevicesOf(root), watchdog
	for _, found := range Judge(facts) {
		if found.State != OK {
			assert.Equal(t, Warn, found.State)
			warnings += found.Check + ": " + found.Detail
		}
	}
	return warnings
}

func TestTheDoctorWarnsOfHardware(t *testing.T) {
	assert.Empty(t, warningsOf(t, "armed", nil))
	for want, changes := range map[string]files{
		"heat: cores is at 80 C, and hot from 80 C": {zone + "temp": "80000"},
		"heat: cores is at 86 C, and hot from 85 C": {zone + "temp": "86000", zone + "trip_point_1_temp": "0"},
		"heat: cpu is at 89 C, and hot from 85 C":   {monitor + "temp1_crit": ""},
		"heat: nothing drives the fan": {
			paths.Fan: `{"controller": "emc2305", "minPWM": 50, "lowCelsius": 50, "fullCelsius": 70}`,
		},
		"drivers: the network card 0000:01:00.0 (pci:v00001D6Ad000007B1) has no driver": {card + "driver": ""},

		"drivers: the driver igc failed": {paths.DriverProblems: "the driver igc failed to load"},
	} {
		assert.Contains(t, warningsOf(t, "armed", changes), want)
	}
	assert.Contains(t, warningsOf(t, status.NoWatchdog, nil), "watchdog: there is none")
	assert.Contains(t, warningsOf(t, status.SoftwareWatchdog, nil), "watchdog: it is only a timer")
}

func TestTheHostsDevicesAreNotJudged(t *testing.T) {
	assert.Empty(t, warningsOf(t, status.NoWatchdog, files{paths.Drivers: "", card + "driver": ""}))
}
