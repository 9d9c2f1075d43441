package base

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// CopyTools copies programs on the PATH of from, with all that they need to run.
// Its error names everything that is missing.
func (b Base) CopyTools(to, from tree.Tree, tools ...string) error {
	var errs []error
	for _, tool := range tools {
		program, ok := find(from, strings.Split(paths.SearchPath, ":"), tool)
		if !ok {
			errs = append(errs, fmt.Errorf("no program %s", tool))
			continue
		}
		errs = append(errs, b.copyProgram(to, from, program))
		for _, pattern := range b.Companions[tool] {
			files := from.Glob(pattern)
			if len(files) == 0 {
				errs = append(errs, fmt.Errorf("no %s, which %s needs", pattern, tool))
			}
			for _, file := range files {
				errs = append(errs, b.copyLinked(to, from, file))
			}
		}
	}
	return errors.Join(errs...)
}

func find(root tree.Tree, dirs []string, name string) (string, bool) {
	for _, dir := range dirs {
		if _, ok := root.Read(path.Join(dir, name)); ok {
			return path.Join(dir, name), true
		}
	}
	return "", false
}

func (b Base) copyProgram(to, from tree.Tree, program string) error {
	end, _ := from.Resolve(program)
	if name := path.Base(program); path.Base(end) == "busybox" && name != "busybox" && !hasApplet(from[end].Data, name) {
		return fmt.Errorf("no applet %s in BusyBox", name)
	}
	return b.copyLinked(to, from, program)
}

// hasApplet looks in BusyBox's table of names, since a program for another
// architecture can't be asked. The table is sorted, and starts with "[".
func hasApplet(busybox []byte, name string) bool {
	_, table, _ := bytes.Cut(busybox, []byte("[\x00[[\x00"))
	table, _, _ = bytes.Cut(table, []byte{0, 0})
	for applet := range bytes.SplitSeq(table, []byte{0}) {
		if string(applet) >= name {
			return string(applet) == name
		}
	}
	return false
}

// copyLinked copies a file, and its loader and shared libraries if it has any.
func (b Base) copyLinked(to, from tree.Tree, name string) error {
	end, _ := from.Resolve(name)
	_, seen := to[end]
	if err := to.Copy(from, name); err != nil || seen {
		return err
	}
	needed, err := linksTo(from[end].Data)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	var dirs []string
	for _, pattern := range b.Libraries {
		dirs = append(dirs, from.Glob(pattern)...)
	}
	var errs []error
	for _, library := range needed {
		file, ok := find(from, dirs, library)
		if path.IsAbs(library) {
			file, ok = find(from, []string{"/"}, library)
		}
		if !ok {
			errs = append(errs, fmt.Errorf("no library %s, which %s needs", library, name))
			continue
		}
		errs = append(errs, b.copyLinked(to, from, file))
	}
	return errors.Join(errs...)
}

// linksTo returns the names of a file's libraries and the path of its loader.
func linksTo(data []byte) ([]string, error) {
	if !bytes.HasPrefix(data, []byte(elf.ELFMAG)) {
		return nil, nil
	}
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	needed, err := file.ImportedLibraries()
	if err != nil {
		return nil, err
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, err := io.ReadAll(segment.Open())
			return append(needed, strings.TrimRight(string(loader), "\x00")), err
		}
	}
	return needed, nil
}
