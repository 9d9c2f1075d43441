package base

import (
	"bytes"
	"encoding/binary"
	"path"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/tree"
	"monok8s.io/monok8s/rootfs/internal/vmlinuz"
)

var kernelPatterns = []string{"/boot/vmlinuz*", "/boot/Image*", modulesDir + "/*/vmlinuz"}

func (c *pruner) copyKernel(p parts, n Needs) {
	if n.DeviceTree != "" {
		c.copyDeviceTree(p.dtb, n.DeviceTree)
	}
	file := p.kernel
	if file == nil {
		if file = c.findKernel(); file == nil {
			return
		}
	}
	kernel, err := vmlinuz.Parse(file.data, c.arch)
	if err != nil {
		c.problem("%s: %v", file.name, err)
		return
	}
	c.converted = append(c.converted, file.data)
	c.check(c.Files.Put(paths.Kernel, tree.File(kernel.Image)))
	c.copyModules(kernel.Release, c.copyConfig(kernel, file, p), p.modules, n)
}

func (c *pruner) file(name string) *input {
	if data, ok := c.whole.Read(name); ok {
		return &input{name: name, data: data}
	}
	return nil
}

func (c *pruner) findKernel() *input {
	for _, pattern := range kernelPatterns {
		var names []string
		for _, name := range c.whole.Glob(pattern) {
			if end, _ := c.whole.Resolve(name); c.file(end) != nil && !slices.Contains(names, end) {
				names = append(names, end)
			}
		}
		if len(names) == 1 {
			return c.file(names[0])
		}
		if len(names) > 1 {
			c.problem("several kernels (%s); pass one as --kernel", strings.Join(names, ", "))
			return nil
		}
	}
	c.problem("no kernel in /boot; pass --kernel, and --modules if it has any")
	return nil
}

// copyConfig finds the kernel's config and copies it. If there is none, it returns a config without options.
func (c *pruner) copyConfig(kernel vmlinuz.Kernel, from *input, p parts) vmlinuz.Config {
	// kubeadm's preflight check looks for this name.
	name := "/boot/config-" + kernel.Release
	candidates := []*input{p.config}
	if embedded, ok := kernel.EmbeddedConfig(); ok {
		candidates = append(candidates, &input{name: "the config inside " + from.name, data: embedded})
	}
	candidates = append(candidates, c.file(name), c.file(path.Join(modulesDir, kernel.Release, "config")))
	if flavour, ok := strings.CutPrefix(from.name, "/boot/vmlinuz"); ok {
		candidates = append(candidates, c.file("/boot/config"+flavour))
	}
	for _, file := range candidates {
		if file == nil {
			continue
		}
		config, err := kernel.ParseConfig(file.data, c.arch)
		if err != nil {
			c.problem("%s: %v", file.name, err)
		}
		c.check(c.Files.Put(name, tree.File(config.Text)))
		return config
	}
	c.problem("no config for kernel %s, so its features can't be checked, here or by kubeadm; pass --kernel-config",
		kernel.Release)
	return vmlinuz.Config{}
}

// findDeviceTree looks everywhere. Every distribution has its own folder for them, and some keep the vendors' folders.
func (c *pruner) findDeviceTree(name string) *input {
	for _, place := range c.whole.Names() {
		if strings.HasSuffix(place, "/"+name) && c.file(place) != nil {
			return c.file(place)
		}
	}
	return nil
}

func (c *pruner) copyDeviceTree(file *input, name string) {
	if file == nil {
		file = c.findDeviceTree(name)
	}
	if file == nil {
		c.problem("no device tree %s; pass the board's as --dtb, and a kernel with its drivers as --kernel", name)
		return
	}
	const headerSize = 40
	switch data := file.data; {
	case len(data) < headerSize || !bytes.HasPrefix(data, []byte("\xd0\x0d\xfe\xed")):
		c.problem("%s is not a compiled device tree; dtc makes one of a .dts file", file.name)
	case uint64(binary.BigEndian.Uint32(data[4:])) > uint64(len(data)):
		c.problem("%s is a device tree that is cut short", file.name)
	default:
		c.check(c.Files.Put(paths.DeviceTree, tree.File(data)))
	}
}
