// Package buildflags parses the flags for `ctl image build` that the Makefile builds from its variables. It accepts
// any flag name; ctl checks them.
package buildflags

import (
	"fmt"
	"slices"
	"strings"
)

// Flag is one flag with its value. The name has no dashes before it.
type Flag struct{ Name, Value string }

// List is a command line.
type List []Flag

// Parse reads arguments of the form --NAME VALUE.
func Parse(args []string) (List, error) {
	var list List
	for pair := range slices.Chunk(args, 2) {
		name, ok := strings.CutPrefix(pair[0], "--")
		if !ok || len(pair) < 2 {
			return nil, fmt.Errorf("%q is not of the form --NAME VALUE", strings.Join(pair, " "))
		}
		list = append(list, Flag{name, pair[1]})
	}
	return list, nil
}

// Args undoes Parse.
func (l List) Args() (args []string) {
	for _, f := range l {
		args = append(args, "--"+f.Name, f.Value)
	}
	return args
}

// Value returns a flag's last value, or "".
func (l List) Value(name string) (value string) {
	for _, f := range l.Only(name) {
		value = f.Value
	}
	return value
}

// Only returns the flags that have one of the names.
func (l List) Only(names ...string) List {
	return slices.DeleteFunc(slices.Clone(l), func(f Flag) bool { return !slices.Contains(names, f.Name) })
}

// FetchesDebian reports whether the base is made of Debian's packages.
func (l List) FetchesDebian() bool {
	base := l.Value("base")
	return l.Value("rootfs") == "" && (base == "" || base == "debian")
}
