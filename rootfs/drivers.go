package rootfs

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/internal/drivers"
	"monok8s.io/monok8s/internal/fan"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/base"
	"monok8s.io/monok8s/rootfs/internal/kmod"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// earlyFirmware holds the initramfs' firmware, so that init frees it together with the modules.
const earlyFirmware = paths.EarlyFiles + "/firmware"

// driverFiles returns the files with which init loads a board's drivers and drives its fan: those of the initramfs, and
// those that the slot needs besides the pruned base.
func driverFiles(b board.Board, pruned base.Pruned) (early, slot tree.Tree, err error) {
	kernel := kmod.Open(pruned.Files, pruned.Modules)
	// Soft dependencies may be named by alias, and be any module of the slot.
	if err := kernel.PickUnder(""); err != nil {
		return nil, nil, err
	}
	loadable := func(entries ...[]string) []string {
		names, _ := kernel.Expand(slices.Concat(entries...)...) // Pruning has reported those that the kernel lacks.
		return names
	}
	earlyIndex := drivers.Index{
		Always:    loadable(strings.Fields(b.Watchdog), b.Modules, slotModules),
		Watchdogs: loadable(b.Detect.Watchdogs),
		Detected:  loadable(b.Detect.Disks),
	}
	early = tree.Tree{"/lib/firmware": tree.Link(earlyFirmware)}
	earlyFile := func(m *kmod.Module) string { return paths.EarlyFiles + "/" + m.Name + ".ko" }
	for _, m := range describeModules(&earlyIndex, kernel, earlyFile) {
		early[earlyFile(m)] = tree.File(m.Data)
		for _, pattern := range m.Firmware {
			for _, name := range base.FindFirmware(pruned.Files, pattern) {
				early[earlyFirmware+strings.TrimPrefix(name, base.FirmwareDir)] = pruned.Files[name]
			}
		}
	}
	slotIndex := drivers.Index{Detected: loadable(b.Detect.Disks, b.Detect.Devices)}
	describeModules(&slotIndex, kernel, func(m *kmod.Module) string { return path.Join(pruned.Modules, m.Path) })

	present := slices.DeleteFunc(slices.Clone(b.Drivers), func(name string) bool { return !kernel.Has(name) })
	slot = tree.Tree{"/etc/modules": lines(present...)}
	if early[paths.EarlyDrivers], err = jsonFile(earlyIndex); err != nil {
		return nil, nil, err
	}
	if slot[paths.Drivers], err = jsonFile(slotIndex); err != nil {
		return nil, nil, err
	}
	if b.Fan != nil {
		slot[paths.Fan], err = jsonFile(*b.Fan)
		early[paths.EarlyFan] = slot[paths.Fan]
	}
	return early, slot, err
}

// describeModules fills in an index's Modules, and returns them.
func describeModules(index *drivers.Index, kernel *kmod.Kernel, file func(*kmod.Module) string) []*kmod.Module {
	modules := kernel.Closure(slices.Concat(index.Always, index.Watchdogs, index.Detected)...)
	index.Modules = map[string]drivers.Module{}
	for _, m := range modules {
		index.Modules[m.Name] = kernel.Describe(m, file(m))
	}
	return modules
}

func jsonFile[T drivers.Index | board.Fan](value T) (tree.Node, error) {
	data, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		return tree.Node{}, fmt.Errorf("encoding a %T: %w", value, err)
	}
	return tree.File(append(data, '\n')), nil
}

// checkFan refuses a setting from an overlay with which the board's fan would stand still.
func checkFan(slot tree.Tree, b board.Board) error {
	if b.Fan == nil {
		return nil
	}
	data, _ := slot.Read(paths.Fan)
	setting, err := fan.Parse(data)
	if err == nil && setting.Controller != b.Fan.Controller {
		err = fmt.Errorf("the controller is %q, but the board's is %q", setting.Controller, b.Fan.Controller)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", paths.Fan, err)
	}
	return nil
}
