package kmod

import (
	"maps"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/drivers"
)

// Expand returns the loadable modules that a board's entries stand for, in their order. An entry is a module's name,
// or a folder of the kernel's source, which ends in a slash. It also returns the entries that the kernel has nothing
// for, either loadable or built in.
func (k *Kernel) Expand(entries ...string) (names, missing []string) {
	for _, entry := range entries {
		found, builtIn := []string{moduleName(entry)}, k.builtin[moduleName(entry)]
		if strings.HasSuffix(entry, "/") {
			found, builtIn = k.under(entry), strings.Contains("\n"+string(k.builtinText), "\nkernel/"+entry)
		}
		found = slices.DeleteFunc(found, func(name string) bool { return k.files[name] == "" || k.builtin[name] })
		if len(found) == 0 && !builtIn {
			missing = append(missing, entry)
		}
		for _, name := range found {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names, missing
}

func (k *Kernel) under(folder string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(k.files)), func(name string) bool {
		return !strings.HasPrefix(strings.TrimPrefix(k.files[name], "kernel/"), folder)
	})
}

// PickSoftDependencies adds the soft dependencies that the picked modules give by name, as far as the kernel has them.
func (k *Kernel) PickSoftDependencies() error {
	for count := 0; count != len(k.picked); {
		count = len(k.picked)
		for _, m := range k.Picked() {
			names, _ := k.Expand(slices.Concat(m.before, m.after)...) // The rest are aliases, or optional.
			if err := k.Pick(names...); err != nil {
				return err
			}
		}
	}
	return nil
}

// Closure returns picked modules with all that they depend on. That includes soft dependencies, as far as they were
// picked: in an initramfs the kernel has no modprobe to ask for them.
func (k *Kernel) Closure(names ...string) []*Module {
	return k.order(names, func(m *Module) []string {
		return slices.Concat(m.depends, k.providers(m.before), k.providers(m.after))
	})
}

// providers returns the picked modules that have one of these names or aliases.
func (k *Kernel) providers(wanted []string) (names []string) {
	for _, want := range wanted {
		for _, m := range k.Picked() {
			if moduleName(want) == m.Name || slices.Contains(m.aliases, want) {
				names = append(names, m.Name)
			}
		}
	}
	return names
}

// Describe returns what init needs to load a module from file.
func (k *Kernel) Describe(m *Module, file string) drivers.Module {
	depends, _ := k.Expand(m.depends...) // Pick has failed if one is missing.
	return drivers.Module{
		File: file, Depends: depends, Before: k.providers(m.before), After: k.providers(m.after), Aliases: m.aliases,
	}
}

// addSoftDependencies reads a value such as "pre: a b post: c".
func (m *Module) addSoftDependencies(value string) {
	list := &m.before
	for word := range strings.FieldsSeq(value) {
		switch word {
		case "pre:":
			list = &m.before
		case "post:":
			list = &m.after
		default:
			*list = append(*list, word)
		}
	}
}
