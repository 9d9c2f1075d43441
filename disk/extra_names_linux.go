package disk

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const byUUID, byLabel = "/dev/disk/by-uuid/", "/dev/disk/by-label/"

// blockDevices lists every disk and partition.
func blockDevices() (devices []string) {
	entries, _ := os.ReadDir("/sys/class/block") // The caller reports that it has found none.
	for _, entry := range entries {
		devices = append(devices, filepath.Join("/dev", entry.Name()))
	}
	return devices
}

// findNamed returns the one device whose ext4 has that name.
func findNamed(name string, devices []string) (string, error) {
	if uuid, ok := strings.CutPrefix(name, byUUID); ok {
		name = byUUID + strings.ToLower(uuid)
	}
	var seen, found []string
	for _, device := range devices {
		names := namesOf(device)
		if slices.Contains(names, name) {
			found = append(found, device)
		}
		seen = append(seen, names...)
	}
	switch len(found) {
	case 0:
		return "", fmt.Errorf("there is no ext4 file system %q; this machine has: %s", name,
			cmp.Or(strings.Join(seen, ", "), "none"))
	case 1:
		return found[0], nil
	}
	return "", fmt.Errorf("%q is ambiguous: it is on %s", name, strings.Join(found, " and "))
}

// namesOf returns the names that udev would give a device with ext4. For any other it returns none.
func namesOf(device string) []string {
	f, err := os.OpenFile(device, os.O_RDONLY|unix.O_NONBLOCK, 0) // A drive may have no medium.
	if err != nil {
		return nil
	}
	defer f.Close()
	if _, err := ext4Size(f); err != nil {
		return nil
	}
	const superblock, uuid, label, end = 1024, 0x68, 0x78, 0x88
	block := make([]byte, end)
	if _, err := f.ReadAt(block, superblock); err != nil {
		return nil
	}
	id := block[uuid:label]
	names := []string{fmt.Sprintf("%s%x-%x-%x-%x-%x", byUUID, id[:4], id[4:6], id[6:8], id[8:10], id[10:])}
	if text, _, _ := bytes.Cut(block[label:], []byte{0}); len(text) > 0 {
		names = append(names, byLabel+string(text))
	}
	return names
}

// IsGone reports whether the disk that is mounted on a folder has left the machine.
func IsGone(mountPoint string) bool {
	var stat unix.Stat_t
	if err := unix.Stat(mountPoint, &stat); err != nil {
		return err == unix.EIO //nolint:errorlint // It is an Errno.
	}
	major, minor := unix.Major(stat.Dev), unix.Minor(stat.Dev)
	_, err := os.Stat(fmt.Sprintf("/sys/dev/block/%d:%d", major, minor))
	return major != 0 && os.IsNotExist(err) // With major 0 it was unmounted by hand.
}
