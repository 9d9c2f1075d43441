package disk

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Device is one of a machine's disks.
type Device struct {
	Path  string
	Size  int64
	Model string
}

// List returns the writable disks that are hardware, or a hypervisor's. It returns none on a system without sysfs.
func List() (disks []Device) {
	hardware, _ := filepath.Glob("/sys/block/*/device") // Only a malformed pattern fails.
	for _, link := range hardware {
		folder := filepath.Dir(link)
		model, _ := os.ReadFile(link + "/model") // Not every kind of disk has one.
		if size := sysNumber(folder+"/size") * sectorSize; size > 0 && sysNumber(folder+"/ro") == 0 {
			disks = append(disks, Device{deviceNode(filepath.Base(folder)), size, strings.TrimSpace(string(model))})
		}
	}
	return disks
}

// sysNumber reads a numeric sysfs attribute. It returns 0 if the attribute is missing.
func sysNumber(path string) int64 {
	text, _ := os.ReadFile(path)
	n, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return n
}

// deviceNode returns the /dev path of a name in sysfs, which writes a slash as "!".
func deviceNode(name string) string { return "/dev/" + strings.ReplaceAll(name, "!", "/") }
