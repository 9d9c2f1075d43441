package base

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"slices"
	"strings"
)

// machines are the architectures by their GOARCH, with Debian's multiarch folder.
var machines = map[elf.Machine]struct{ arch, triplet string }{
	elf.EM_AARCH64: {"arm64", "aarch64-linux-gnu"},
	elf.EM_X86_64:  {"amd64", "x86_64-linux-gnu"},
	elf.EM_ARM:     {"arm", "arm-linux-gnueabihf"},
	elf.EM_386:     {"386", "i386-linux-gnu"},
	elf.EM_RISCV:   {"riscv64", "riscv64-linux-gnu"},
}

func archOf(machine elf.Machine) string {
	if m, ok := machines[machine]; ok {
		return m.arch
	}
	return machine.String()
}

// object holds the parts of an ELF file that the dynamic loader reads.
type object struct {
	machine        elf.Machine
	loader         string
	needed         []string
	rpath, runpath []string
}

func parseObject(data []byte) (object, error) {
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return object{}, err
	}
	var errs []error
	list := func(tag elf.DynTag) []string {
		values, err := file.DynString(tag)
		errs = append(errs, err)
		return strings.FieldsFunc(strings.Join(values, ":"), func(r rune) bool { return r == ':' })
	}
	o := object{
		machine: file.Machine, needed: list(elf.DT_NEEDED), rpath: list(elf.DT_RPATH), runpath: list(elf.DT_RUNPATH),
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_DYNAMIC && file.SectionByType(elf.SHT_DYNAMIC) == nil {
			errs = append(errs, errors.New("its section headers are stripped, so its libraries can't be listed"))
		}
		if segment.Type == elf.PT_INTERP {
			loader, err := io.ReadAll(segment.Open())
			o.loader, errs = strings.TrimRight(string(loader), "\x00"), append(errs, err)
		}
	}
	return o, errors.Join(errs...)
}

// libc returns the C library that a library was linked with, or "" if it names none.
func (o object) libc() string {
	switch {
	case slices.Contains(o.needed, "libc.so.6"):
		return glibc
	case slices.ContainsFunc(o.needed, func(name string) bool {
		return name == "libc.so" || strings.HasPrefix(name, "libc.musl-")
	}):
		return musl
	}
	return ""
}
