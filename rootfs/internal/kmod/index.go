package kmod

import (
	"fmt"
	"slices"

	"monok8s.io/monok8s/rootfs/internal/tree"
)

// Files returns the picked modules and their index, as BusyBox's modprobe reads
// it. They are left uncompressed: that loads fastest, and the release file
// compresses them anyway.
func (k *Kernel) Files() tree.Tree {
	files := tree.Tree{}
	var deps, aliases []byte
	for _, m := range k.Picked() {
		files[k.dir+"/"+m.Path] = tree.File(m.Data)
		deps = fmt.Appendf(deps, "%s:", m.Path)
		// modprobe loads the modules of a line from last to first.
		for _, needed := range slices.Backward(k.order(m.depends, func(m *Module) []string { return m.depends })) {
			deps = fmt.Appendf(deps, " %s", needed.Path)
		}
		deps = append(deps, '\n')
		for _, alias := range m.aliases {
			aliases = fmt.Appendf(aliases, "alias %s %s\n", alias, m.Name)
		}
	}
	files[k.dir+"/"+BuiltinList] = tree.File(k.builtinText)
	files[k.dir+"/modules.dep"] = tree.File(deps)
	files[k.dir+"/modules.alias"] = tree.File(aliases)
	return files
}
