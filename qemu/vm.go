// Package qemu runs a node in QEMU, through real firmware and boot loaders, and talks to its serial console. Each VM
// keeps all its files in one folder. The package's tests with the e2e build tag are the boot tier.
package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/retry"
)

// The files in a VM's folder.
const (
	diskFile        = "disk.img"
	recordFile      = "vm.json"
	pidFile         = "qemu.pid"
	qemuLog         = "qemu.log"
	consoleSocket   = "console.sock"
	consoleLog      = "console.log"
	previousConsole = "console.previous.log"
)

const recordFormat = 1

// ErrNotRunning says that a folder has no running VM.
var ErrNotRunning = errors.New("no VM is running")

// VM is a node that was started in QEMU.
type VM struct {
	Dir string `json:"dir"`
	// APIAddress is the host's port that leads to the node's API server.
	APIAddress netip.AddrPort `json:"apiAddress"`
	// ServeAddress is the host's port that the guest reaches as ServeURL.
	ServeAddress netip.AddrPort `json:"serveAddress"`
	ServeURL     string         `json:"serveURL"`
	GuestAddress netip.Addr     `json:"guestAddress"`
	Online       bool           `json:"online"`
}

// record is the stored form of a VM. It outlives QEMU, so that the next start
// can use the same ports.
type record struct {
	Format int `json:"format"`
	VM
}

// DiskPath returns where the VM in dir has its disk.
func DiskPath(dir string) string { return filepath.Join(dir, diskFile) }

// Open returns the VM that runs in dir, or an error that wraps ErrNotRunning.
func Open(dir string) (*VM, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := (&VM{Dir: dir}).checkRunning(); err != nil {
		return nil, err
	}
	return readRecord(dir)
}

func readRecord(dir string) (*VM, error) {
	path := filepath.Join(dir, recordFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if r.Format != recordFormat {
		return nil, fmt.Errorf("%s has format %d, and this ctl reads %d; use the ctl that started the VM",
			path, r.Format, recordFormat)
	}
	r.Dir = dir // The folder may have moved.
	return &r.VM, nil
}

func (vm *VM) save() error {
	return jsonfile.Write(vm.path(recordFile), record{recordFormat, *vm}, 0o644)
}

func (vm *VM) path(name string) string { return filepath.Join(vm.Dir, name) }

// Running reports whether QEMU still runs.
func (vm *VM) Running() bool { return vm.checkRunning() == nil }

func (vm *VM) checkRunning() error {
	_, err := vm.pid()
	return err
}

// pid returns the process that holds the lock on QEMU's pid file. The number in the file is not used, because another
// process may get that number after QEMU is killed.
func (vm *VM) pid() (int, error) {
	f, err := os.Open(vm.path(pidFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("%w in %s", ErrNotRunning, vm.Dir)
	}
	if err != nil {
		return 0, err
	}
	defer f.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(f.Fd(), syscall.F_GETLK, &lock); err != nil {
		return 0, fmt.Errorf("check the lock on %s: %w", f.Name(), err)
	}
	if lock.Type == syscall.F_UNLCK {
		return 0, fmt.Errorf("%w in %s", ErrNotRunning, vm.Dir)
	}
	return int(lock.Pid), nil
}

// Wait returns once QEMU has exited.
func (vm *VM) Wait(ctx context.Context) error {
	return retry.Every(20*time.Millisecond).Do(ctx, func() error {
		if vm.Running() {
			return errors.New("QEMU is still running")
		}
		return nil
	})
}

// Kill cuts the power. Writes that had reached the host are kept.
func (vm *VM) Kill(ctx context.Context) error {
	pid, err := vm.pid()
	if errors.Is(err, ErrNotRunning) {
		return nil
	}
	if err != nil {
		return err
	}
	if pid <= 0 {
		return fmt.Errorf("the QEMU of %s runs in another container; stop it from there", vm.Dir)
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("kill QEMU (process %d): %w", pid, err)
	}
	return vm.Wait(ctx)
}

// Down powers the node off through its console, and kills QEMU if that takes
// longer than timeout. It reports whether the node went down by itself.
func (vm *VM) Down(ctx context.Context, timeout time.Duration) (orderly bool, err error) {
	asking, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if console := vm.Console(); console.Reclaim(asking) == nil && console.Type(asking, "poweroff\r") == nil {
		_ = vm.Wait(asking) // Running reports the outcome below.
	}
	if !vm.Running() {
		return true, nil
	}
	if ctx.Err() != nil {
		return false, fmt.Errorf("the VM is still running: %w", ctx.Err())
	}
	return false, vm.Kill(ctx)
}
