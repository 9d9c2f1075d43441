package disk

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Device is one of a machine's disks.
type Device struct {
	Path          string
	Size          int64
	Model, Serial string
}

// Contents says in a few words what is on a disk.
func (d Device) Contents() string {
	if _, err := Read(d.Path); err == nil {
		return "a monok8s node"
	}
	switch partitions, _ := filepath.Glob("/sys/block/" + filepath.Base(d.Path) + "/*/partition"); len(partitions) {
	case 0:
		return "no partitions"
	case 1:
		return "1 partition"
	default:
		return fmt.Sprint(len(partitions), " partitions")
	}
}

// List returns the writable disks that are hardware, or a hypervisor's. It returns none on a system without sysfs.
func List() (disks []Device) {
	hardware, _ := filepath.Glob("/sys/block/*/device") // Only a malformed pattern fails.
	for _, link := range hardware {
		folder := filepath.Dir(link)
		if size := sysNumber(folder+"/size") * sectorSize; size > 0 && sysNumber(folder+"/ro") == 0 {
			disks = append(disks, Device{
				Path: deviceNode(filepath.Base(folder)), Size: size, Model: sysText(link + "/model"),
				Serial: cmp.Or(sysText(link+"/serial"), sysText(folder+"/serial"), sysText(link+"/wwid")),
			})
		}
	}
	return disks
}

// sysText reads a sysfs attribute. It returns "" if the attribute is missing.
func sysText(path string) string {
	text, _ := os.ReadFile(path)
	return strings.Join(strings.Fields(string(text)), " ")
}

func sysNumber(path string) int64 {
	n, _ := strconv.ParseInt(sysText(path), 10, 64)
	return n
}

// deviceNode returns the /dev path of a name in sysfs, which writes a slash as "!".
func deviceNode(name string) string { return "/dev/" + strings.ReplaceAll(name, "!", "/") }
