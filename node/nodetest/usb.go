//go:build linux

package nodetest

import (
	"crypto/rand"
	"os"
	"slices"
	"sync"
	"syscall"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/node/stick"
)

// StickDevice is the device of the stick in a Machine's USB port.
const StickDevice = "/dev/sda"

// USB stands in for stick.Linux. It has one port, and a stick is a folder.
type USB struct {
	calls *Calls

	mu                sync.Mutex
	folder, insertion string
	// beforeMount is called with the number of mounts since the stick was plugged in.
	beforeMount func(int)
	mounts      int
}

// Plug puts a stick in the port. It stays there across reboots.
func (u *USB) Plug(folder string) { u.PlugAndWatch(folder, func(int) {}) }

// PlugAndWatch is Plug with a function to call before each mount, counted from 1.
func (u *USB) PlugAndWatch(folder string, beforeMount func(int)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.folder, u.insertion, u.beforeMount, u.mounts = folder, rand.Text(), beforeMount, 0
}

// Pull takes the stick out.
func (u *USB) Pull() { u.Plug("") }

// Mounts counts how often the stick has been mounted since it was plugged in.
func (u *USB) Mounts() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.mounts
}

func (u *USB) USBDisks() []stick.Disk {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.folder == "" {
		return nil
	}
	return []stick.Disk{{Device: StickDevice, Volumes: []string{StickDevice + "1"}, Insertion: u.insertion}}
}

func (u *USB) HoldsAny(usb stick.Disk, reserved []disk.Extra) bool {
	return slices.Contains(reserved, disk.Extra{Device: usb.Device})
}

func (u *USB) Mount(volume, dir string) (unmount func(), err error) {
	u.mu.Lock()
	u.mounts++
	folder, beforeMount, count := u.folder, u.beforeMount, u.mounts
	u.mu.Unlock()
	beforeMount(count)
	if err := u.calls.record("mount stick %s", volume); err != nil {
		return nil, err
	} else if folder == "" {
		return nil, syscall.ENXIO
	}
	return func() { u.Unmount(dir) }, os.Symlink(folder, dir)
}

func (u *USB) Unmount(dir string) {
	_ = os.Remove(dir) // Nothing may be mounted.
}
