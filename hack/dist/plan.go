package main

import (
	"cmp"
	"fmt"
	"slices"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/hack/internal/buildflags"
)

// release is one to build.
type release struct {
	flags buildflags.List
	// suffix ends the names of the file and its catalog. A second release for a
	// board needs one, as a catalog has one entry for each version and board.
	suffix string
}

func (r release) board() string { return cmp.Or(r.flags.Value("board"), board.QEMU) }

// plan returns the releases to build: the one that flags describe, and the stock release if that differs. The stock
// release comes last, because it is less likely to fail.
func plan(flags buildflags.List) []release {
	given, stock := release{flags: flags}, release{flags: flags.Only("kube", "version", "key")}
	if flags.FetchesDebian() {
		stock.flags = flags.Only("kube", "version", "key", "mirror")
	}
	asStock := append(buildflags.List{
		{Name: "board", Value: board.QEMU}, {Name: "base", Value: "debian"}, {Name: "runtime", Value: "containerd"},
	}, stock.flags...)
	if !slices.ContainsFunc(flags, func(f buildflags.Flag) bool { return !slices.Contains(asStock, f) }) {
		return []release{stock}
	}
	if given.board() == board.QEMU {
		given.suffix = "-custom"
		if base := flags.Value("base"); base != "" && base != "debian" {
			given.suffix = "-" + base
		}
	}
	return []release{given, stock}
}

// leftOut returns a note for each board that gets no release, which says how to add one.
func leftOut(releases []release) (notes []string, err error) {
	for _, name := range board.Names() {
		if slices.ContainsFunc(releases, func(r release) bool { return r.board() == name }) {
			continue
		}
		b, err := board.Get(name)
		if err != nil {
			return nil, err
		}
		if b.HostKernel {
			continue
		}
		needs, variables := "a kernel with its drivers", "KERNEL=FILE KERNEL_CONFIG=FILE MODULES=DIR"
		if b.DeviceTree != "" {
			needs, variables = needs+", and "+b.DeviceTree, variables+" DTB=FILE"
		}
		notes = append(notes,
			fmt.Sprintf("Left out %s, which needs %s:\n  make dist BOARD=%[1]s %[3]s", name, needs, variables))
	}
	return notes, nil
}
