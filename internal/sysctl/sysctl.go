// Package sysctl sets a user's kernel parameters, and restores those that are no longer wanted.
package sysctl

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/sysfs"
)

// Sync sets the wanted parameters under root. record is a file for one boot, which holds their original values.
func Sync(root, record string, wanted map[string]string) (err error) {
	before := map[string]string{}
	if data, unread := os.ReadFile(record); unread == nil {
		_ = json.Unmarshal(data, &before) // Without it, a reboot puts them back.
	}
	for name, value := range before {
		if _, ok := wanted[name]; !ok {
			_ = sysfs.Write(fileOf(root, name), value) // It may have gone with its link, or be one that can't go back.
			delete(before, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if old, unread := os.ReadFile(fileOf(root, name)); unread == nil && before[name] == "" {
			before[name] = string(old)
		}
		if failure := sysfs.Write(fileOf(root, name), wanted[name]); errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("the kernel has no %s; if a module brings it, add that to kernelModules", name))
		} else if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s doesn't accept %q: %w", name, wanted[name], errors.Unwrap(failure)))
		}
	}
	data, _ := json.Marshal(before) // Text always encodes.
	return errors.Join(err, durable.WriteFile(record, data, 0o644))
}

// Raise sets a numeric parameter to least, unless it is higher already or the kernel doesn't have it.
func Raise(root, name string, least int64) error {
	text, err := os.ReadFile(fileOf(root, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if now, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err != nil || now >= least {
		return err
	}
	return sysfs.Write(fileOf(root, name), strconv.FormatInt(least, 10))
}

// fileOf returns a parameter's file. As in sysctl, if the name's first separator is a dot, a slash stands for a dot in
// a link's name.
func fileOf(root, name string) string {
	if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '.' {
		name = strings.NewReplacer(".", "/", "/", ".").Replace(name)
	}
	return filepath.Join(root, name)
}
