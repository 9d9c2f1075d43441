package board

import (
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/fan"
)

// Detect lists the drivers that only some machines of a board need. A release carries them all, and init loads those
// whose device it finds. An entry is a module's name, or a folder of the kernel's source such as "drivers/ata/".
type Detect struct {
	// Disks are the drivers on the way to any disk that the machine may boot from. They go in the initramfs.
	Disks []string `yaml:"disks"`
	// Watchdogs go in the initramfs too. They are tried in order, until the machine has a watchdog.
	Watchdogs []string `yaml:"watchdogs"`
	// Devices are the other drivers, such as those of the network, the keyboard and the CPU.
	Devices []string `yaml:"devices"`
}

// All returns every entry.
func (d Detect) All() []string { return slices.Concat(d.Disks, d.Watchdogs, d.Devices) }

// KernelOption is an option that a kernel for the board must be built with.
type KernelOption struct {
	// Option is the name without the CONFIG_ prefix.
	Option string `yaml:"option"`
	// Module is the module that the option builds, if the board lists that.
	Module  string `yaml:"module"`
	Purpose string `yaml:"purpose"`
}

// Fan is the setting of a fan that init drives.
type Fan = fan.Setting

var (
	moduleName   = regexp.MustCompile(`^[\w-]+$`)
	moduleFolder = regexp.MustCompile(`^([\w-]+/)+$`)
	packageName  = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]+$`)
	optionName   = regexp.MustCompile(`^\w+$`)
)

func (b Board) checkHardware(need func(ok bool, problem string)) {
	for _, entry := range slices.Concat(b.Detect.Disks, b.Detect.Devices) {
		need(moduleName.MatchString(entry) || moduleFolder.MatchString(entry),
			"detect has "+entry+", which is neither a module's name nor a folder such as drivers/ata/")
	}
	for _, entry := range b.Detect.Watchdogs {
		need(moduleName.MatchString(entry), "detect.watchdogs is in order, so it takes modules' names, and not "+entry)
	}
	for _, name := range b.Firmware {
		need(packageName.MatchString(name), "firmware has "+name+", which is not the name of a Debian package")
	}
	listed := slices.Concat(b.Modules, b.Drivers, []string{b.Watchdog}, b.Detect.All())
	for _, o := range b.KernelOptions {
		need(optionName.MatchString(o.Option) && !strings.HasPrefix(o.Option, "CONFIG_") && o.Purpose != "",
			"each of kernelOptions needs a purpose, and an option without CONFIG_")
		need(o.Module == "" || slices.Contains(listed, o.Module),
			"kernelOptions names the module "+o.Module+", which the board doesn't list")
	}
	if b.Fan != nil {
		if err := b.Fan.Check(); err != nil {
			need(false, err.Error())
		}
	}
}
