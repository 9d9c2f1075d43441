package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/retry"
)

// The size of a VM unless Options say otherwise: enough for a control plane.
const (
	DefaultCPUs      = 2
	DefaultMemoryMiB = 3072
)

// MinMemoryMiB is what U-Boot needs to load a kernel and its initramfs.
const MinMemoryMiB = 256

// Options describe a VM.
type Options struct {
	// Dir holds the disk, at DiskPath.
	Dir             string
	CPUs, MemoryMiB int
	// Online gives the guest a route out through the host.
	Online bool
	// Firmware is U-Boot or UEFI, as the board needs, in one file. By default it is the distribution's.
	Firmware string
	// SecureBoot makes the firmware enforce Secure Boot.
	SecureBoot bool
	// Bus attaches the disk. NIC is one of QEMU's network devices, by default virtio's.
	Bus Bus
	NIC string
	// Stick, if set, is a disk image that is plugged into a USB port. The firmware prefers it to the disk.
	Stick string
	// Ctl is a ctl for the host. QEMU runs its `vm pipe` for each connection to ServeURL.
	Ctl string
	// KillWithParent kills QEMU when this process ends, for any reason. It needs Linux.
	KillWithParent bool
	// LogWrites records each write to the disk, and each flush, at WriteLogPath.
	LogWrites bool
	// Monitor lets VM.Monitor send commands to QEMU itself.
	Monitor bool
}

const writeLog = "writes.log"

// WriteLogPath returns where the VM in dir has the log of Options.LogWrites.
func WriteLogPath(dir string) string { return filepath.Join(dir, writeLog) }

var errPortTaken = errors.New("another program took the API's port")

// Start powers on the disk in opts.Dir. It returns once QEMU runs.
func Start(ctx context.Context, opts Options) (*VM, error) {
	bootDisk := cmp.Or(opts.Stick, DiskPath(opts.Dir))
	h, err := findHost(boardOf(bootDisk), opts)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	vm, err := readRecord(dir)
	if err != nil {
		vm = &VM{Dir: dir} // Without the record, the VM only gets new ports.
	}
	if vm.Running() {
		return nil, fmt.Errorf("a VM is running in %s already", dir)
	}
	vm.Online, vm.ServeURL = opts.Online, serveURL
	if vm.GuestAddress, err = guestAddress(bootDisk, vm.GuestAddress); err != nil {
		return nil, err
	}
	if err := vm.newConsoleLog(); err != nil {
		return nil, err
	}
	if opts.LogWrites {
		if err := os.WriteFile(WriteLogPath(dir), nil, 0o600); err != nil {
			return nil, err
		}
	}
	machine := h.bare(h.cpu(ctx))
	err = retry.Backoff{Attempts: 3}.Do(ctx, func() error {
		if err := vm.choosePorts(); err != nil {
			return err
		}
		if err := vm.save(); err != nil {
			return retry.Permanent(err)
		}
		return vm.launch(ctx, exec.Command(h.qemu, append(machine, vm.devices(opts)...)...), opts.KillWithParent)
	})
	if err != nil {
		return nil, err
	}
	return vm, nil
}

// devices names files relative to the VM's folder, where QEMU runs. That keeps
// the socket's path short, and the folder's name needs no escaping.
func (vm *VM) devices(opts Options) []string {
	drive := "format=raw,file=" + diskFile
	if opts.LogWrites {
		drive = "driver=blklogwrites,file.filename=" + diskFile + ",log.filename=" + writeLog
	}
	monitor := "none"
	if opts.Monitor {
		monitor = "unix:" + monitorSocket + ",server=on,wait=off"
	}
	args := []string{
		"-monitor", monitor,
		"-smp", strconv.Itoa(cmp.Or(opts.CPUs, DefaultCPUs)),
		"-m", strconv.Itoa(cmp.Or(opts.MemoryMiB, DefaultMemoryMiB)),
		"-pidfile", pidFile,
		"-chardev", "socket,id=console,server=on,wait=off,logappend=on,path=" + consoleSocket + ",logfile=" + consoleLog,
		"-serial", "chardev:console",
		"-drive", "if=none,id=disk,discard=unmap," + drive,
	}
	args = slices.Concat(args, opts.Bus.attach("disk", 1), []string{
		"-netdev", vm.netdev(opts.Ctl),
		"-device", cmp.Or(opts.NIC, "virtio-net-pci") + ",netdev=net,romfile=",
		"-device", "virtio-rng-pci",
		"-device", "i6300esb",
	})
	if opts.Stick == "" {
		return args
	}
	stick := "if=none,id=stick,format=raw,file=" + strings.ReplaceAll(opts.Stick, ",", ",,")
	return slices.Concat(args, []string{"-drive", stick}, USB.attach("stick", 0))
}

// newConsoleLog creates the log before QEMU does, to make it private: an admin's key passes over the console.
func (vm *VM) newConsoleLog() error {
	if err := os.Rename(vm.path(consoleLog), vm.path(previousConsole)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(vm.path(consoleLog), nil, 0o600)
}

// launch starts QEMU and waits until it serves the console. Every error but errPortTaken is permanent.
func (vm *VM) launch(ctx context.Context, cmd *exec.Cmd, killWithParent bool) error {
	log, err := os.Create(vm.path(qemuLog))
	if err != nil {
		return retry.Permanent(err)
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = vm.Dir, log, log, processAttributes(killWithParent)

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// Linux sends the parent-death signal when the forking thread ends, so keep this thread until QEMU exits.
		runtime.LockOSThread()
		// Unlock it afterwards. A locked thread ends with its goroutine, which would kill other children of the
		// thread.
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState has the outcome.
			close(exited)
			cancel()
		}
	}()
	if err := <-started; err != nil {
		return retry.Permanent(err)
	}
	// QEMU takes connections only once all its devices are set up.
	err = retry.Every(10*time.Millisecond).Do(ctx, func() error {
		return errors.Join(vm.Console().Type(ctx, ""), vm.checkRunning())
	})
	if err == nil {
		return nil
	}
	_ = cmd.Process.Kill() // It has most likely exited.
	<-exited
	output := vm.qemuOutput()
	if strings.Contains(output, "host forwarding rule") {
		return fmt.Errorf("%w: %s", errPortTaken, output)
	}
	if output != "" {
		err = errors.New(output)
	}
	return retry.Permanent(fmt.Errorf("QEMU did not start (%s): %w", cmd.ProcessState, err))
}

// qemuOutput returns what QEMU itself has printed.
func (vm *VM) qemuOutput() string {
	output, _ := os.ReadFile(vm.path(qemuLog)) // The output only adds detail to an error.
	return strings.TrimSpace(string(output))
}
