package durable

import (
	"math"

	"golang.org/x/sys/unix"
)

// Room returns how many bytes can be written under a folder. If that can't be measured, it returns the largest int64.
func Room(dir string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 { // An initramfs may have no limit.
		return math.MaxInt64
	}
	return int64(stat.Bavail * uint64(stat.Bsize))
}
