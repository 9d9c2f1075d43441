package qemutest

import (
	"os"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/qemu"
)

// DiskPath returns the path of the VM's disk image.
func (vm *VM) DiskPath() string { return qemu.DiskPath(vm.options.Dir) }

// Disk returns the disk's layout, to read its partitions from the host.
func (vm *VM) Disk() disk.Layout {
	vm.t.Helper()
	layout, err := disk.Read(vm.DiskPath())
	require.NoError(vm.t, err)
	return layout
}

// BootState returns the boot state as the disk has it.
func (vm *VM) BootState() bootenv.State {
	vm.t.Helper()
	state, err := vm.Disk().State().Read()
	require.NoError(vm.t, err)
	return state
}

// ReplaceConfig leaves one config file on the boot partition of a VM that is off.
func (vm *VM) ReplaceConfig(name, content string) {
	vm.t.Helper()
	require.NoError(vm.t, disk.ReplaceConfig(vm.DiskPath(), []disk.File{{Name: name, Data: []byte(content)}}))
}

// GrowDisk enlarges the disk of a VM that is off, as copying its image to a larger disk does.
func (vm *VM) GrowDisk(by int64) {
	vm.t.Helper()
	info, err := os.Stat(vm.DiskPath())
	require.NoError(vm.t, err)
	require.NoError(vm.t, os.Truncate(vm.DiskPath(), info.Size()+by))
}

// StartTrialFromHost powers the VM off, flashes a release from the host, puts it on trial, and powers the VM on. That
// is quicker than Upgrade, but leaves no record in the journal.
func (vm *VM) StartTrialFromHost(release Release) {
	vm.t.Helper()
	vm.PowerOff()
	vm.ArmFromHost(release, bootenv.Tries)
	vm.PowerOn()
}

// ArmFromHost flashes a release to a VM that is off, and gives it a trial of some boots.
func (vm *VM) ArmFromHost(release Release, tries int) {
	vm.t.Helper()
	layout, state := vm.Disk(), vm.BootState()
	slot := layout.Slot(state.Committed.Other())
	_, err := image.Flash(vm.t.Context(), image.FlashOptions{
		Source: release.File(vm.t), Dest: vm.DiskPath(), Offset: slot.Offset, Room: slot.Size,
	})
	require.NoError(vm.t, err)
	state = state.Arm(state.Committed.Other())
	state.Tries = tries
	require.NoError(vm.t, layout.State().Write(state))
}

// FlipByte inverts the byte at an offset of the disk.
func (vm *VM) FlipByte(offset int64) {
	vm.t.Helper()
	file, err := os.OpenFile(vm.DiskPath(), os.O_RDWR, 0)
	require.NoError(vm.t, err)
	defer file.Close()
	value := make([]byte, 1)
	_, err = file.ReadAt(value, offset)
	require.NoError(vm.t, err)
	_, err = file.WriteAt([]byte{^value[0]}, offset)
	require.NoError(vm.t, err)
}

// LogWrites has QEMU record, from the next power-on, every write and flush. It returns the log's path.
func (vm *VM) LogWrites() string {
	vm.options.LogWrites = true
	return qemu.WriteLogPath(vm.options.Dir)
}
