// Package sysfs reads and writes the kernel's attribute files. A device may go at any moment, and an older kernel lacks
// some attributes, so a file that can't be read counts as empty.
package sysfs

import (
	"cmp"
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

// Write sets an attribute. Unlike os.WriteFile, it fails with fs.ErrNotExist if the kernel has no such file.
func Write(file, value string) error {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return cmp.Or(err, f.Close())
}
