package base

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/rootfs/internal/kmod"
	"monok8s.io/monok8s/rootfs/internal/tree"
	"monok8s.io/monok8s/rootfs/internal/vmlinuz"
)

const modulesDir = "/usr/lib/modules"

// Feature is an option of the kernel's config.
type Feature struct {
	// Option is the name without the CONFIG_ prefix.
	Option string
	// Module is the module that the option builds when it is "m". Without one, the option must be built in.
	Module  string
	Purpose string
	// Optional turns its absence from an error into a warning.
	Optional bool
}

var looksLikeRelease = regexp.MustCompile(`^\d+\.\d+\.\d+`)

// moduleFiles returns the content of a release's folder of modules, wherever that is under top.
func moduleFiles(from tree.Tree, top, release string) (tree.Tree, error) {
	folders := map[string]tree.Tree{}
	for name, node := range from {
		if !strings.HasPrefix(name, top+"/") || !kmod.Reads(name) {
			continue
		}
		dir := releaseDir(from, name, top)
		if folders[dir] == nil {
			folders[dir] = tree.Tree{}
		}
		folders[dir][strings.TrimPrefix(name, dir)] = node
	}
	dirs := slices.Sorted(maps.Keys(folders))
	i := slices.IndexFunc(dirs, func(dir string) bool { return path.Base(dir) == release })
	if i < 0 {
		// No folder is named for the release. Take one without a version; each module's own version is checked later.
		i = slices.IndexFunc(dirs, func(dir string) bool { return !looksLikeRelease.MatchString(path.Base(dir)) })
	}
	switch {
	case i >= 0:
		return folders[dirs[i]], nil
	case len(dirs) > 0:
		return nil, fmt.Errorf("the modules are in %s, and the kernel is %s; pass its own as --modules",
			strings.Join(dirs, ", "), release)
	}
	return nil, nil
}

// releaseDir is the innermost folder of name that is named for a release or
// has a release's list of built-in modules, or else top.
func releaseDir(from tree.Tree, name, top string) string {
	for dir := path.Dir(name); len(dir) > len(top)+1; dir = path.Dir(dir) {
		if _, listed := from[path.Join(dir, kmod.BuiltinList)]; listed || looksLikeRelease.MatchString(path.Base(dir)) {
			return dir
		}
	}
	return top
}

func (c *pruner) findModules(given *input, release string) (tree.Tree, error) {
	if given == nil {
		return moduleFiles(c.whole, modulesDir, release)
	}
	from, err := given.tree()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", given.name, err)
	}
	files, err := moduleFiles(from, "", release)
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no .ko file and no modules.builtin", given.name)
	}
	return files, err
}

func (c *pruner) copyModules(release string, config vmlinuz.Config, given *input, n Needs) {
	c.Modules = path.Join(modulesDir, release)
	files, err := c.findModules(given, release)
	if err != nil && given == nil && config.Options["MODULES"] == "n" {
		err = nil // The modules belong to the base's kernel, and this kernel needs none.
	}
	c.check(err)
	before := len(c.problems)
	root := tree.Tree{}
	for name, node := range files {
		root[c.Modules+name] = node
	}
	kernel := kmod.Open(root, c.Modules)
	if !kernel.ListsBuiltin() {
		addBuiltinDrivers(kernel, config, n)
	}
	if config.Options != nil {
		for _, feature := range c.features(n) {
			c.checkFeature(feature, config.Options[feature.Option], kernel)
		}
		if len(c.problems) > before && !config.Generated() {
			c.problem("if that config is a defconfig, which leaves out what is on by default, pass the build's .config instead")
		}
	}
	c.pickDrivers(kernel, release, n)
	if len(files) == 0 && err == nil && len(c.problems) > before && config.Options["MODULES"] != "n" {
		c.problem("no modules were found for kernel %s; if it has any, pass --modules", release)
	}
	c.check(kernel.PickUnder(n.ModulesUnder...))
	for _, m := range kernel.Picked() {
		if m.Release != release {
			c.problem("the modules are built for kernel %s, and the kernel is %s", m.Release, release)
		}
		if arch := archOf(m.Machine); arch != c.arch {
			c.problem("the modules are built for %s, and the board is %s", arch, c.arch)
		}
	}
	c.check(c.Files.Merge(kernel.Files()))
}

// features returns the options to check, once the programs are copied.
func (c *pruner) features(n Needs) []Feature {
	// pickDrivers checks the options that build a module, by the module's name.
	buildsModule := func(f Feature) bool { return f.Module != "" }
	features := slices.Concat(n.Features, slices.DeleteFunc(slices.Clone(n.BoardOptions), buildsModule))
	for _, tool := range slices.Sorted(maps.Keys(n.ToolFeatures)) {
		if HasTool(c.Files, tool) {
			features = append(features, n.ToolFeatures[tool]...)
		}
	}
	return features
}

func (c *pruner) checkFeature(f Feature, value string, kernel *kmod.Kernel) {
	report := c.problem
	if f.Optional {
		report = c.warn
	}
	switch {
	case value == "y":
		if f.Module != "" {
			kernel.AddBuiltin(f.Module)
		}
		c.Options = append(c.Options, f.Option)
	case value != "m":
		report("no CONFIG_%s in the kernel, for %s", f.Option, f.Purpose)
	case f.Module == "":
		report("CONFIG_%s must be built into the kernel, for %s", f.Option, f.Purpose)
	case !kernel.Has(f.Module):
		report("no module %s (CONFIG_%s=m), for %s", f.Module, f.Option, f.Purpose)
	default:
		c.check(kernel.Pick(f.Module))
		c.Options = append(c.Options, f.Option)
	}
}
