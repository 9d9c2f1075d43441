// Package kmod picks kernel modules with all that they depend on, and writes
// the index that modprobe needs. It does depmod's work for any architecture.
package kmod

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/rootfs/internal/tree"
	"monok8s.io/monok8s/rootfs/internal/unpack"
)

// BuiltinList is the file in which a kernel names the modules that are built in.
const BuiltinList = "modules.builtin"

var moduleFile = regexp.MustCompile(`\.ko(\.gz|\.xz|\.zst)?$`)

// Reads reports whether Open uses a file.
func Reads(file string) bool { return moduleFile.MatchString(file) || path.Base(file) == BuiltinList }

// Module is one loadable module.
type Module struct {
	Name string // with underscores, as the kernel spells it
	Path string // under the kernel's folder, ending in .ko
	Data []byte // uncompressed
	// Release and Machine are those of the kernel that it was built for.
	Release string
	Machine elf.Machine
	// Firmware are the files that it may ask the kernel for. A few are patterns.
	Firmware []string

	depends, aliases []string
	// before and after are names or aliases of modules that it uses without linking to them.
	before, after []string
}

// Kernel is the modules of one kernel.
type Kernel struct {
	root    tree.Tree
	dir     string
	files   map[string]string // by module name
	builtin map[string]bool
	// builtinText is the list of built-in modules, as modprobe reads it.
	builtinText []byte
	// picked holds only what was asked for: unpacking every module takes a minute.
	picked map[string]*Module
}

// Open finds the modules in a kernel's folder of root.
func Open(root tree.Tree, dir string) *Kernel {
	k := &Kernel{
		root: root, dir: dir, files: map[string]string{}, builtin: map[string]bool{}, picked: map[string]*Module{},
	}
	for _, file := range root.Names() {
		if rel, ok := strings.CutPrefix(file, dir+"/"); ok && moduleFile.MatchString(rel) && root[file].Mode.IsRegular() {
			k.files[moduleName(rel)] = rel
		}
	}
	k.builtinText, _ = root.Read(dir + "/" + BuiltinList)
	for _, file := range strings.Fields(string(k.builtinText)) {
		k.builtin[moduleName(file)] = true
	}
	return k
}

// ListsBuiltin reports whether the kernel came with the list of its built-in modules.
func (k *Kernel) ListsBuiltin() bool { return len(k.builtinText) > 0 }

// AddBuiltin adds a module to the list of built-in modules, so that modprobe doesn't fail for it.
func (k *Kernel) AddBuiltin(name string) {
	if !k.Has(name) {
		k.builtin[moduleName(name)] = true
		k.builtinText = fmt.Appendf(slices.Clip(k.builtinText), "kernel/%s.ko\n", name)
	}
}

// Has reports whether a module is loadable or built in.
func (k *Kernel) Has(name string) bool {
	return k.builtin[moduleName(name)] || k.files[moduleName(name)] != ""
}

func moduleName(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

// Pick adds modules by name. One that is built into the kernel needs nothing.
func (k *Kernel) Pick(names ...string) error { return k.pick(names, "") }

func (k *Kernel) pick(names []string, why string) error {
	var errs []error
	for _, name := range names {
		if name = moduleName(name); k.picked[name] != nil || k.builtin[name] {
			continue
		}
		file, ok := k.files[name]
		if !ok {
			errs = append(errs, fmt.Errorf("no module %s%s", name, why))
			continue
		}
		m, err := parse(file, k.root[k.dir+"/"+file].Data)
		if err != nil {
			errs = append(errs, fmt.Errorf("kernel module %s: %w", file, err))
			continue
		}
		k.picked[name] = m
		errs = append(errs, k.pick(m.depends, ", which "+name+" needs"))
	}
	return errors.Join(errs...)
}

// PickUnder adds the modules whose path in the kernel's source starts with one of the prefixes, such as "net/bridge/"
// or "fs/nls/nls_utf8". It also adds every module that is in no subfolder, because its purpose is unknown.
func (k *Kernel) PickUnder(prefixes ...string) error {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(k.files)) {
		file := strings.TrimPrefix(k.files[name], "kernel/")
		under := func(prefix string) bool { return strings.HasPrefix(file, prefix) }
		if slices.ContainsFunc(prefixes, under) || path.Dir(file) == "." {
			names = append(names, name)
		}
	}
	return k.Pick(names...)
}

func parse(file string, data []byte) (*Module, error) {
	data, err := unpack.Bytes(data)
	if err != nil {
		return nil, err
	}
	object, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	section := object.Section(".modinfo")
	if section == nil {
		return nil, errors.New("it has no .modinfo section")
	}
	info, err := section.Data()
	if err != nil {
		return nil, err
	}
	m := &Module{
		Name: moduleName(file), Path: moduleFile.ReplaceAllString(file, ".ko"), Data: data, Machine: object.Machine,
	}
	for field := range strings.SplitSeq(string(info), "\x00") {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "depends":
			m.depends = strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
		case "vermagic":
			m.Release, _, _ = strings.Cut(value, " ")
		case "alias":
			m.aliases = append(m.aliases, value)
		case "softdep":
			m.addSoftDependencies(value)
		case "firmware":
			m.Firmware = append(m.Firmware, value)
		}
	}
	return m, nil
}

// order returns picked modules, each after those that it needs.
func (k *Kernel) order(names []string, needs func(*Module) []string) []*Module {
	var order []*Module
	seen := map[*Module]bool{}
	var visit func(names []string)
	visit = func(names []string) {
		for _, name := range names {
			if m := k.picked[moduleName(name)]; m != nil && !seen[m] {
				seen[m] = true
				visit(needs(m))
				order = append(order, m)
			}
		}
	}
	visit(names)
	return order
}

// Picked returns the loadable modules that were picked, in the order of their paths.
func (k *Kernel) Picked() []*Module {
	return slices.SortedFunc(maps.Values(k.picked), func(a, b *Module) int { return strings.Compare(a.Path, b.Path) })
}
