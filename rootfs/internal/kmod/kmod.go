// Package kmod picks kernel modules with all that they depend on, and writes
// the index that modprobe needs. It does depmod's work for any architecture.
package kmod

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ulikunitz/xz"

	"monok8s.io/monok8s/rootfs/internal/tree"
)

// Module is one loadable module.
type Module struct {
	Name string // with underscores, as the kernel spells it
	Path string // under the kernel's folder, ending in .ko
	Data []byte // uncompressed

	depends, aliases []string
	// prefers are names or aliases of modules that it uses without linking to them.
	prefers []string
}

// Kernel is the modules of one kernel.
type Kernel struct {
	root    tree.Tree
	dir     string
	files   map[string]string // by module name
	builtin map[string]bool
	// picked holds only what was asked for: unpacking every module takes a minute.
	picked map[string]*Module
}

// Open finds the modules in a kernel's folder of root.
func Open(root tree.Tree, dir string) *Kernel {
	k := &Kernel{root: root, dir: dir, files: map[string]string{}, builtin: map[string]bool{}, picked: map[string]*Module{}}
	for _, file := range root.Names() {
		if rel, ok := strings.CutPrefix(file, dir+"/"); ok && strings.Contains(path.Base(rel), ".ko") {
			k.files[moduleName(rel)] = rel
		}
	}
	builtin, _ := root.Read(dir + "/modules.builtin")
	for _, file := range strings.Fields(string(builtin)) {
		k.builtin[moduleName(file)] = true
	}
	return k
}

func moduleName(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

// Pick adds modules by name. One that is built into the kernel needs nothing.
func (k *Kernel) Pick(names ...string) error {
	for _, name := range names {
		if name = moduleName(name); k.picked[name] != nil || k.builtin[name] {
			continue
		}
		file, ok := k.files[name]
		if !ok {
			return fmt.Errorf("kernel %s has no module %s", path.Base(k.dir), name)
		}
		m, err := parse(file, k.root[k.dir+"/"+file].Data)
		if err != nil {
			return fmt.Errorf("kernel module %s: %w", file, err)
		}
		k.picked[name] = m
		if err := k.Pick(m.depends...); err != nil {
			return fmt.Errorf("%w, which %s needs", err, name)
		}
	}
	return nil
}

// PickUnder adds whatever modules have a path in the kernel's source, such as
// "net/bridge/" or "fs/nls/nls_utf8", that starts with one of the prefixes.
func (k *Kernel) PickUnder(prefixes ...string) error {
	for _, name := range slices.Sorted(maps.Keys(k.files)) {
		under := func(prefix string) bool { return strings.HasPrefix(k.files[name], "kernel/"+prefix) }
		if slices.ContainsFunc(prefixes, under) {
			if err := k.Pick(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func parse(file string, data []byte) (*Module, error) {
	if plain, ok := strings.CutSuffix(file, ".xz"); ok {
		r, err := xz.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		if data, err = io.ReadAll(r); err != nil {
			return nil, err
		}
		file = plain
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
	m := &Module{Name: moduleName(file), Path: file, Data: data}
	for field := range strings.SplitSeq(string(info), "\x00") {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "depends":
			m.depends = strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
		case "alias":
			m.aliases = append(m.aliases, value)
		case "softdep":
			before, _, _ := strings.Cut(value, "post:")
			m.prefers = append(m.prefers, strings.Fields(strings.TrimPrefix(before, "pre:"))...)
		}
	}
	return m, nil
}

// LoadOrder returns the named modules, each after those that it needs. That
// includes soft dependencies, as far as they were picked: in an initramfs the
// kernel has no modprobe to ask for them.
func (k *Kernel) LoadOrder(names ...string) ([]*Module, error) {
	if err := k.Pick(names...); err != nil {
		return nil, err
	}
	return k.order(names, func(m *Module) []string {
		needs := slices.Clone(m.depends)
		for _, other := range k.sorted() {
			provides := func(want string) bool { return moduleName(want) == other.Name || slices.Contains(other.aliases, want) }
			if slices.ContainsFunc(m.prefers, provides) {
				needs = append(needs, other.Name)
			}
		}
		return needs
	}), nil
}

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

func (k *Kernel) sorted() []*Module {
	return slices.SortedFunc(maps.Values(k.picked), func(a, b *Module) int { return strings.Compare(a.Path, b.Path) })
}
