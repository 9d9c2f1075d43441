package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/status/hardware"
)

func heat(f Facts) Finding {
	const advice = "check the fan and the air vents, or give the node less work"
	var closest hardware.Temperature
	reading := "no temperature is known"
	if len(f.Devices.Temperatures) > 0 {
		closest = slices.MinFunc(f.Devices.Temperatures, func(a, b hardware.Temperature) int {
			return cmp.Compare(a.Limit-a.Celsius, b.Limit-b.Celsius)
		})
		reading = fmt.Sprintf("%s is at %.0f C, and hot from %.0f C",
			cmp.Or(closest.Kind, closest.Sensor), closest.Celsius, closest.Limit)
	}
	switch {
	case f.Devices.FanError != nil:
		return warn("check the fan's cable, and that the kernel has what `ctl image kernel-config` prints",
			"%s; %s", f.Devices.FanError, reading)
	case len(f.Devices.Temperatures) == 0:
		return Finding{}
	case closest.Celsius >= closest.Limit:
		return warn(advice, "%s", reading)
	}
	return ok("%s", reading)
}

// drivers only warns, because the node may not use the device. If it does, a later check fails.
func drivers(f Facts) Finding {
	switch problems := slices.Concat(f.Devices.DriverProblems, f.Devices.Driverless); {
	case !f.Devices.OwnKernel:
		return Finding{}
	case len(problems) > 0:
		return warn("`ctl logs kernel` may say why; if you need the device, add its driver or firmware "+
			"to the board's file, and build a release", "%s", strings.Join(problems, "; "))
	}
	return ok("none has failed, and no network card or disk lacks one")
}

func watchdog(f Facts) Finding {
	const advice = "if the machine has one, turn it on in its firmware's settings; give a VM an i6300esb"
	switch state := f.Report.Watchdog; {
	case !f.Devices.OwnKernel || state == "":
		return Finding{}
	case state == status.NoWatchdog:
		return warn(advice, "there is none, so a hang of the kernel or of init needs a power cycle")
	case state == status.SoftwareWatchdog:
		return warn(advice, "it is only a timer of the kernel, so a hang of the kernel may need a power cycle")
	default:
		return ok("%s", state)
	}
}
