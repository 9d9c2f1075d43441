// Package sysfs reads the kernel's files about devices. A device may go at any moment, and an older kernel lacks some
// attributes, so a file that can't be read counts as empty.
package sysfs

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Text returns the attribute at the joined path, without the space around it.
func Text(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...))
	return strings.ToValidUTF8(strings.TrimSpace(string(data)), "")
}

// Number returns a decimal attribute, or 0.
func Number(path ...string) int64 {
	n, _ := strconv.ParseInt(Text(path...), 10, 64)
	return n
}

// Glob returns the paths under dir that match a well-formed pattern.
func Glob(dir, pattern string) []string {
	matches, _ := filepath.Glob(filepath.Join(dir, pattern))
	return matches
}
