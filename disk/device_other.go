//go:build !linux

package disk

import (
	"fmt"
	"os"
)

func claimDevice(path string) (*os.File, int64, error) {
	return nil, 0, fmt.Errorf("only on Linux can ctl tell that %s is not in use; "+
		"install to an image file and copy that to the device", path)
}

func partitionDevices(*os.File) map[int64]string { return nil }
func checkFileIdle(*os.File) error               { return nil }
func dropCache(*os.File) error                   { return nil }
func rereadTable(*os.File)                       {}
