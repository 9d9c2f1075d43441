package disk

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"monok8s.io/monok8s/internal/sysfs"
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
	switch partitions := sysfs.Glob("/sys/block/"+filepath.Base(d.Path), "*/partition"); len(partitions) {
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
	for _, link := range sysfs.Glob("/sys/block", "*/device") {
		folder := filepath.Dir(link)
		if size := sysfs.Number(folder+"/size") * sectorSize; size > 0 && sysfs.Number(folder+"/ro") == 0 {
			disks = append(disks, Device{
				Path: deviceNode(filepath.Base(folder)), Size: size, Model: sysfs.Text(link + "/model"),
				Serial: cmp.Or(sysfs.Text(link+"/serial"), sysfs.Text(folder+"/serial"), sysfs.Text(link+"/wwid")),
			})
		}
	}
	return disks
}

// deviceNode returns the /dev path of a name in sysfs, which writes a slash as "!".
func deviceNode(name string) string { return "/dev/" + strings.ReplaceAll(name, "!", "/") }
