package base

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"monok8s.io/monok8s/rootfs/internal/kmod"
	"monok8s.io/monok8s/rootfs/internal/tree"
	"monok8s.io/monok8s/rootfs/internal/unpack"
	"monok8s.io/monok8s/rootfs/internal/vmlinuz"
)

// FirmwareDir is where the kernel looks for firmware, through the link /lib.
const FirmwareDir = "/usr/lib/firmware"

// optionOf returns the kernel option that builds one of the board's modules, if the board names it.
func (n Needs) optionOf(module string) (Feature, bool) {
	i := slices.IndexFunc(n.BoardOptions, func(f Feature) bool { return f.Module == module })
	if i < 0 {
		return Feature{}, false
	}
	return n.BoardOptions[i], true
}

// addBuiltinDrivers works out which of the board's modules are built in, for a kernel that came without that list.
func addBuiltinDrivers(kernel *kmod.Kernel, config vmlinuz.Config, n Needs) {
	for _, name := range slices.Concat(n.Modules, n.Drivers, n.Detected) {
		f, known := n.optionOf(name)
		if known && config.Options[f.Option] == "y" || !known && !strings.HasSuffix(name, "/") && config.BuildsIn(name) {
			kernel.AddBuiltin(name)
		}
	}
}

// pickDrivers picks the board's modules, and copies their firmware.
func (c *pruner) pickDrivers(kernel *kmod.Kernel, release string, n Needs) {
	withOption := func(name string) string {
		if f, known := n.optionOf(name); known {
			return fmt.Sprintf("%s (CONFIG_%s, for %s)", name, f.Option, f.Purpose)
		}
		return name
	}
	modules, missing := kernel.Expand(n.Modules...)
	for _, name := range missing {
		c.problem("no module %s in kernel %s, which the board needs to reach its disk", withOption(name), release)
	}
	// Only warn: another kernel may use another name, and a node without such a driver still boots.
	drivers, missing := kernel.Expand(n.Drivers...)
	for _, name := range missing {
		c.warn("kernel %s has no module %s, so one of the board's devices may not work", release, withOption(name))
	}
	detected, missing := kernel.Expand(n.Detected...)
	if len(missing) > 0 {
		c.warn("kernel %s lacks these optional drivers, so their devices won't work: %s",
			release, strings.Join(missing, ", "))
	}
	all := slices.Concat(modules, drivers, detected)
	c.check(kernel.Pick(all...))
	c.check(kernel.PickSoftDependencies())
	c.copyFirmware(kernel.Closure(all...), slices.Concat(modules, drivers))
}

// copyFirmware copies the files that the modules name. Many of those are for rare chips, or were never published. So it
// warns only of a module that gets none, and of an optional one only if no other module gets any either.
func (c *pruner) copyFirmware(modules []*kmod.Module, needed []string) {
	var without []*kmod.Module
	anyFound := false
	for _, m := range modules {
		if c.copyFirmwareOf(m) {
			anyFound = true
		} else if len(m.Firmware) > 0 {
			without = append(without, m)
		}
	}
	for _, m := range without {
		if !anyFound || slices.Contains(needed, m.Name) {
			c.warn("no firmware for the driver %s, such as %s, so some of its devices may not work; "+
				"--tools adds files in lib/firmware", m.Name, m.Firmware[0])
		}
	}
}

func (c *pruner) copyFirmwareOf(m *kmod.Module) (found bool) {
	for _, pattern := range m.Firmware {
		for _, suffix := range []string{".xz", ".zst", ""} {
			for _, name := range FindFirmware(c.whole, pattern+suffix) {
				data, _ := c.whole.Read(name)
				if suffix != "" {
					c.converted = append(c.converted, data)
					var err error
					// Not every kernel can unpack firmware.
					if data, err = unpack.Bytes(data); err != nil {
						c.problem("%s: %v", name, err)
					}
				}
				c.check(c.Files.Put(strings.TrimSuffix(name, suffix), tree.File(data)))
				found = true
			}
		}
	}
	return found
}

// FindFirmware returns the paths of the files that a driver names by a pattern. Most patterns are a plain name.
func FindFirmware(root tree.Tree, pattern string) []string {
	names := []string{path.Join(FirmwareDir, path.Clean("/"+pattern))}
	if strings.ContainsAny(pattern, "*?[") {
		names = root.Glob(names[0])
	}
	return slices.DeleteFunc(names, func(name string) bool { _, ok := root.Read(name); return !ok })
}
