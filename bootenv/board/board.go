// Package board describes the machines that monok8s boots on. A board is one
// YAML file in this folder, named after it.
package board

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// QEMU names the board that needs no hardware.
const QEMU = "qemu-aarch64"

//go:embed *.yaml
var files embed.FS

// Board holds the settings that differ between machines.
type Board struct {
	Name string `yaml:"-"`
	// Arch is a GOARCH.
	Arch string `yaml:"arch"`
	// HostKernel marks a machine that has no kernel or U-Boot of its own. Of the fields below, it uses only SlotMiB.
	HostKernel bool `yaml:"hostKernel"`
	// Console is the value of the kernel's console= argument.
	Console    string   `yaml:"console"`
	KernelArgs []string `yaml:"kernelArgs"`
	// DeviceTree names the kernel's .dtb file. Without one, the kernel gets U-Boot's own.
	DeviceTree string `yaml:"deviceTree"`
	// Modules are the kernel modules that are needed to reach the disk.
	Modules []string `yaml:"modules"`
	// Drivers are the other kernel modules, such as those of the network and the clock.
	Drivers []string `yaml:"drivers"`
	// Watchdog is the watchdog's driver. The initramfs loads it, so that it covers the whole boot.
	Watchdog string `yaml:"watchdog"`
	Detect   Detect `yaml:"detect"`
	// Firmware names the Debian packages that have the firmware of the drivers.
	Firmware      []string       `yaml:"firmware"`
	KernelOptions []KernelOption `yaml:"kernelOptions"`
	Fan           *Fan           `yaml:"fan"`
	// SlotMiB is the size of each slot. It is fixed at install, so it bounds every later release.
	SlotMiB int64 `yaml:"slotMiB"`
	UBoot   UBoot `yaml:"uboot"`

	Loader    Loader    `yaml:"loader"`
	BootFiles BootFiles `yaml:"bootFiles"`
}

// UBoot describes the board's U-Boot, for the boot script and the installer.
type UBoot struct {
	// Interface and Device name the disk, as in "mmc 0".
	Interface string `yaml:"interface"`
	Device    int    `yaml:"device"`
	// ScratchAddress is the start of one MiB of RAM that the boot script may use.
	ScratchAddress    uint64 `yaml:"scratchAddress"`
	KernelAddress     uint64 `yaml:"kernelAddress"`
	InitramfsAddress  uint64 `yaml:"initramfsAddress"`
	DeviceTreeAddress uint64 `yaml:"deviceTreeAddress"`
	// EFI starts the kernel as a UEFI program, so that it can ask U-Boot for a reset.
	EFI bool `yaml:"efi"`
	// Bootcmd starts the boot script, on a board whose U-Boot doesn't look for one.
	Bootcmd     string      `yaml:"bootcmd"`
	Environment Environment `yaml:"environment"`
}

// Names lists the known boards.
func Names() []string {
	names, _ := fs.Glob(files, "*.yaml") // Only a malformed pattern fails.
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".yaml")
	}
	return names
}

// Get returns a board by its name.
func Get(name string) (Board, error) {
	data, err := files.ReadFile(name + ".yaml")
	if err != nil {
		return Board{}, fmt.Errorf("unknown board %q; this ctl knows %s", name, strings.Join(Names(), ", "))
	}
	b := Board{Name: name}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&b); err != nil {
		return Board{}, fmt.Errorf("board %s: %w", name, err)
	}
	return b, b.Check()
}

// CommandLine returns the console and the other kernel arguments as one line.
func (b Board) CommandLine() string {
	return strings.Join(append([]string{"console=" + b.Console}, b.KernelArgs...), " ")
}

// Check reports mistakes in a board's file that would otherwise show only when the machine boots.
func (b Board) Check() error {
	var errs []error
	need := func(ok bool, problem string) {
		if !ok {
			errs = append(errs, fmt.Errorf("board %s: %s", b.Name, problem))
		}
	}
	need(b.Arch != "" && (b.HostKernel || b.Console != "" && (b.UBoot.Interface != "" || b.Loader == LoaderGRUB)),
		"arch, console and uboot.interface are required")
	need(b.SlotMiB >= 1024, "slotMiB must be at least 1024")
	if b.HostKernel {
		return errors.Join(errs...)
	}
	b.checkHardware(need)
	need(!strings.ContainsAny(b.CommandLine(), "\"'\\$;#&|\n"),
		"console and kernelArgs can't hold what the loader's shell would interpret")
	if b.Loader != LoaderUBoot {
		need(b.Loader == LoaderGRUB, "loader must be grub, or left out for U-Boot")
		return errors.Join(errs...)
	}
	need((b.DeviceTree == "") == (b.UBoot.DeviceTreeAddress == 0), "deviceTree and uboot.deviceTreeAddress go together")
	u := b.UBoot
	need(u.ScratchAddress != 0 && u.KernelAddress != 0 && u.InitramfsAddress != 0,
		"uboot needs scratchAddress, kernelAddress and initramfsAddress")
	need(u.fits(u.ScratchAddress, 1<<20), "uboot.scratchAddress needs 1 MiB to itself")
	need(u.fits(u.KernelAddress, 64<<20), "uboot.kernelAddress needs 64 MiB to itself")
	need(u.fits(u.InitramfsAddress, 64<<20), "uboot.initramfsAddress needs 64 MiB to itself")
	u.checkEnvironment(need)
	return errors.Join(errs...)
}

// fits reports whether size bytes at address overlap no other load address.
func (u UBoot) fits(address, size uint64) bool {
	all := []uint64{u.ScratchAddress, u.KernelAddress, u.InitramfsAddress, u.DeviceTreeAddress}
	inside := slices.DeleteFunc(all, func(a uint64) bool { return a < address || a >= address+size })
	return address == 0 || len(inside) == 1
}
