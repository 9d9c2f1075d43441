package bootcmd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"monok8s.io/monok8s/bootenv/board"
)

// toolsConfig is where fw_printenv looks for the environment.
const toolsConfig = "/etc/fw_env.config"

// ErrWhichPlace means that the caller must set Options.Place.
var ErrWhichPlace = errors.New("can't tell which of U-Boot's environments is in use")

// choose returns the place that U-Boot reads. It picks only among the board's places: on a machine that is not the
// board, toolsConfig would point to that machine's environment.
func (o Options) choose() (board.Place, error) {
	places := o.Board.UBoot.Environment.Places
	if o.Place != "" {
		if i := slices.IndexFunc(places, func(p board.Place) bool { return p.Name == o.Place }); i >= 0 {
			return places[i], nil
		}
		return board.Place{}, fmt.Errorf("%s has no environment named %q, only %s", o.Board.Name, o.Place, names(places))
	}
	found, err := o.candidates(places)
	if err != nil {
		return board.Place{}, fmt.Errorf("%w (%s): %w", ErrWhichPlace, names(places), err)
	}
	if len(found) == 0 {
		return board.Place{}, fmt.Errorf("%s keeps no environment on its disk, so an image file has none", o.Board.Name)
	}
	return found[0], nil
}

// candidates returns at most one place.
func (o Options) candidates(places []board.Place) ([]board.Place, error) {
	if o.Root == "" {
		return o.onlyValid(filter(places, func(p board.Place) bool { return p.Medium == board.Disk }))
	}
	commandLine, _ := os.ReadFile(filepath.Join(o.Root, "/proc/cmdline")) // Without it, the kernel names none.
	kernelArgs := strings.Fields(string(commandLine))
	booted := filter(places, func(p board.Place) bool { return slices.Contains(kernelArgs, p.KernelArg) })
	configured, err := o.configured(places)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", toolsConfig, err)
	case len(booted) > 1:
		return nil, errors.New("the kernel's arguments name more than one")
	case len(booted) == 0:
		// toolsConfig alone proves nothing, because one recovery system may be used with every firmware.
		return o.onlyValid(places)
	case len(configured) > 0 && configured[0] != booted[0]:
		return nil, fmt.Errorf("the kernel's %s says %s, and %s says %s",
			booted[0].KernelArg, booted[0].Name, toolsConfig, configured[0].Name)
	}
	return booted, nil
}

// onlyValid returns the one place with a valid environment. A place that can't be read is an error, because it may be
// valid too.
func (o Options) onlyValid(places []board.Place) ([]board.Place, error) {
	if len(places) < 2 {
		return places, nil
	}
	var valid []board.Place
	for _, p := range places {
		_, block, err := o.load(p)
		if err != nil {
			return nil, fmt.Errorf("%s can't be read: %w", p.Name, err)
		}
		if _, err := parse(block); err == nil {
			valid = append(valid, p)
		}
	}
	switch len(valid) {
	case 0:
		return nil, errors.New("each has a wrong CRC")
	case 1:
		return valid, nil
	}
	return nil, errors.New("more than one is valid, and the running system names none")
}

// configured returns the place that toolsConfig names, if there is such a file.
func (o Options) configured(places []board.Place) ([]board.Place, error) {
	text, err := os.ReadFile(filepath.Join(o.Root, toolsConfig))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var lines [][]string
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 0 {
			lines = append(lines, fields)
		}
	}
	if len(lines) == 0 {
		return nil, nil
	}
	if len(lines) > 1 || len(lines[0]) < 3 {
		return nil, errors.New("it isn't the one line of device, offset and size that describes a single copy")
	}
	device := lines[0][0]
	// The tools read an offset as C does, and a size always as hex.
	offset, badOffset := strconv.ParseInt(lines[0][1], 0, 64)
	size, badSize := strconv.ParseInt(strings.TrimPrefix(strings.ToLower(lines[0][2]), "0x"), 16, 64)
	if badOffset == nil && badSize == nil && size == o.Board.UBoot.Environment.Size {
		for _, p := range places {
			if o.isAt(p, device, offset) {
				return []board.Place{p}, nil
			}
		}
	}
	return nil, fmt.Errorf("%q is not a place where %s keeps its environment", strings.Join(lines[0], " "), o.Board.Name)
}

func (o Options) isAt(p board.Place, device string, offset int64) bool {
	if p.Medium == board.NOR {
		name := strings.Replace(filepath.Base(device), "mtdblock", "mtd", 1)
		return slices.ContainsFunc(norParts(o.Root), func(part norPart) bool {
			return part.name == name && part.start+offset == p.Offset
		})
	}
	named, errNamed := os.Stat(filepath.Join(o.Root, device))
	disk, errDisk := os.Stat(o.Disk)
	return errNamed == nil && errDisk == nil && os.SameFile(named, disk) && offset == p.Offset
}

// load returns the bytes at a place, whether or not they are a valid environment.
func (o Options) load(p board.Place) (area, []byte, error) {
	size := o.Board.UBoot.Environment.Size
	switch {
	case p.Medium == board.Disk:
		a := area{path: o.Disk, offset: p.Offset, size: size}
		_, block, err := a.readBlocks()
		return a, block, err
	case o.Root == "":
		return area{}, nil, errors.New("it is on the board, and the disk is an image file")
	}
	return loadNOR(o.Root, p.Offset, size)
}

func filter(places []board.Place, want func(board.Place) bool) []board.Place {
	return slices.DeleteFunc(slices.Clone(places), func(p board.Place) bool { return !want(p) })
}

func names(places []board.Place) string {
	var all []string
	for _, p := range places {
		all = append(all, p.Name)
	}
	return strings.Join(all, " or ")
}
