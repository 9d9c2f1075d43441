// Package drivers loads the kernel modules that a machine's devices ask for, which is udev's job elsewhere. The builder
// writes an Index of the modules that the board allows, and init matches each device's modalias against it.
package drivers

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Index lists the modules that init may load, and says when.
type Index struct {
	// Always are loaded on every machine, in order.
	Always []string `json:"always,omitempty"`
	// Watchdogs are tried in order, until the machine has a watchdog.
	Watchdogs []string `json:"watchdogs,omitempty"`
	// Detected are loaded when a device matches one of their aliases.
	Detected []string `json:"detected,omitempty"`
	// Modules has each of the above and all that they depend on, by name.
	Modules map[string]Module `json:"modules,omitempty"`
}

// Module is one loadable module.
type Module struct {
	File string `json:"file"`
	// Depends are the modules that it links to.
	Depends []string `json:"depends,omitempty"`
	// Before and After are its soft dependencies. It is loaded even if they fail.
	Before []string `json:"before,omitempty"`
	After  []string `json:"after,omitempty"`
	// Aliases are shell patterns for the modaliases of the devices that it drives.
	Aliases []string `json:"aliases,omitempty"`
}

// ReadIndex returns an empty index if there is no file, as in a release without a kernel.
func ReadIndex(file string) (index Index, err error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return Index{}, nil
	} else if err != nil {
		return Index{}, err
	}
	if err := json.Unmarshal(data, &index); err != nil {
		return Index{}, fmt.Errorf("%s is not an index of drivers: %w", file, err)
	}
	return index, nil
}

// pattern is an alias, prepared for matching.
type pattern struct {
	// prefix is the text before the first wildcard. It rules out most devices far faster than path.Match does.
	prefix, whole string
}

func patternsOf(m Module) (patterns []pattern) {
	for _, alias := range m.Aliases {
		p := pattern{whole: normalize(alias)}
		p.prefix = p.whole
		if i := strings.IndexAny(p.whole, `*?[\`); i >= 0 {
			p.prefix = p.whole[:i]
		}
		patterns = append(patterns, p)
	}
	return patterns
}

// matchesAny takes modaliases that are normalized.
func matchesAny(patterns []pattern, modaliases []string) bool {
	return slices.ContainsFunc(patterns, func(p pattern) bool {
		return slices.ContainsFunc(modaliases, func(modalias string) bool {
			if !strings.HasPrefix(modalias, p.prefix) {
				return false
			}
			ok, _ := path.Match(p.whole, modalias) // A malformed alias matches nothing.
			return ok
		})
	})
}

// normalize makes a dash equal to an underscore, as modprobe does, except in a range such as [0-9]. It also replaces
// slashes, which a DMI modalias has in its dates, because path.Match's star stops at one.
func normalize(alias string) string {
	inRange := false
	return strings.Map(func(r rune) rune {
		switch {
		case r == '[' || r == ']':
			inRange = r == '['
		case r == '/' || r == '-' && !inRange:
			return '_'
		}
		return r
	}, alias)
}
