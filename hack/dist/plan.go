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

// stockBoards are the boards that Debian's own kernel can boot.
var stockBoards = []string{board.QEMU, board.UEFIAmd64, board.UEFIArm64, board.RaspberryPi4}

// plan returns the releases to build: the one that flags describe, unless it is a stock release, and then the stock
// release of each board. Those come last, because they are less likely to fail.
func plan(flags buildflags.List, boards ...string) (releases []release) {
	given, stock := release{flags: flags}, flags.Only("kube", "version", "key")
	if flags.FetchesDebian() {
		stock = flags.Only("kube", "version", "key", "mirror")
	}
	asStock := append(buildflags.List{
		{Name: "board", Value: given.board()}, {Name: "base", Value: "debian"}, {Name: "runtime", Value: "containerd"},
	}, stock...)
	switch base := flags.Value("base"); {
	case !slices.Contains(boards, given.board()):
		releases = []release{given}
	case base != "" && base != "debian":
		releases = []release{{flags, "-" + base}}
	case slices.ContainsFunc(flags, func(f buildflags.Flag) bool { return !slices.Contains(asStock, f) }):
		releases = []release{{flags, "-custom"}}
	}
	for _, name := range boards {
		releases = append(releases, release{flags: append(buildflags.List{{Name: "board", Value: name}}, stock...)})
	}
	return releases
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
