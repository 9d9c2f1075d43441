package drivers

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/sysfs"
)

func exists(path ...string) bool {
	_, err := os.Lstat(filepath.Join(path...))
	return err == nil
}

// modaliasIn returns the normalized modalias in a uevent, whose fields end in separator, or "" if it has none.
func modaliasIn(uevent, separator string) string {
	for field := range strings.SplitSeq(uevent, separator) {
		if modalias, ok := strings.CutPrefix(field, "MODALIAS="); ok {
			return normalize(strings.TrimSpace(modalias)) // A CPU's ends in a newline.
		}
	}
	return ""
}

// modaliases returns the normalized modaliases of the devices that are present.
func modaliases(root string) (all []string) {
	// Some buses, such as mmc and amba, give a device no modalias file.
	for _, device := range sysfs.Glob(root, "/sys/bus/*/devices/*") {
		all = append(all, modaliasIn(sysfs.Text(device, "uevent"), "\n"))
	}
	// Input devices and DMI are on no bus. The uevent file of some other classes would query the hardware.
	for _, class := range []string{"input", "dmi"} {
		for _, device := range sysfs.Glob(root, "/sys/class/"+class+"/*") {
			all = append(all, normalize(sysfs.Text(device, "modalias")))
		}
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(modalias string) bool { return modalias == "" })
}

const networkCard, diskController = "network card", "disk controller"

// essentialDevices are the kinds of device that an operator would miss. Each is known by the start of an attribute.
var essentialDevices = []struct{ bus, attribute, prefix, kind string }{
	{"pci", "class", "0x0200", networkCard},
	{"pci", "class", "0x01", diskController},
	{"pci", "class", "0x0805", "SD controller"},
	{"virtio", "device", "0x0001", networkCard},
	{"virtio", "device", "0x0002", "disk"},
	{"virtio", "device", "0x0008", diskController},
	{"usb", "bInterfaceClass", "08", "disk"},
}

// Driverless describes each network card and disk of the machine at root that no driver has taken. It leaves out a USB
// network adapter, because most don't say what they are.
func Driverless(root string) (found []string) {
	for _, e := range essentialDevices {
		for _, device := range sysfs.Glob(root, "/sys/bus/"+e.bus+"/devices/*") {
			if strings.HasPrefix(sysfs.Text(device, e.attribute), e.prefix) && !exists(device, "driver") {
				found = append(found, fmt.Sprintf("the %s %s (%s) has no driver",
					e.kind, filepath.Base(device), sysfs.Text(device, "modalias")))
			}
		}
	}
	return found
}
