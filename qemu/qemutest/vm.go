package qemutest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/qemu"
)

// VM is a node in QEMU that lasts no longer than its test. Its methods end the
// test when they fail, so they are for the test's own goroutine.
type VM struct {
	t       *testing.T
	options qemu.Options
	config  []disk.File
	timeout time.Duration
	served  *http.ServeMux
	urls    int
	plugged int

	// These fields belong to the latest power-on.
	machine *qemu.VM
	console *qemu.Console // how far WaitFor has read
	server  *http.Server
	unplug  context.CancelFunc
}

// Option changes a VM before its disk is made.
type Option func(*VM)

// Config puts a file on the boot partition. Without any, it has qemu.DefaultConfig.
func Config(name, content string) Option {
	return func(vm *VM) { vm.config = append(vm.config, disk.File{Name: name, Data: []byte(content)}) }
}

// Memory sets the RAM, in MiB.
func Memory(mib int) Option { return func(vm *VM) { vm.options.MemoryMiB = mib } }

// CPUs sets the number of processors.
func CPUs(count int) Option { return func(vm *VM) { vm.options.CPUs = count } }

// Hardware sets the bus of the disk, and the network device.
func Hardware(bus qemu.Bus, nic string) Option {
	return func(vm *VM) { vm.options.Bus, vm.options.NIC = bus, nic }
}

// SecureBoot makes the firmware enforce Secure Boot.
func SecureBoot(vm *VM) { vm.options.SecureBoot = true }

// Stick plugs in a disk image to boot from at the next power-on, or with "" takes it out.
func (vm *VM) Stick(path string) { vm.options.Stick = path }

// PlugIn plugs a disk image into a running VM whose own disk is on USB, and returns a function that pulls it out.
func (vm *VM) PlugIn(path string) (pullOut func()) {
	vm.t.Helper()
	vm.plugged++
	id := fmt.Sprint("plugged", vm.plugged)
	vm.monitor("drive_add 0 if=none,format=raw,id=" + id + "-drive,file=" + path)
	vm.monitor("device_add usb-storage,id=" + id + ",drive=" + id + "-drive")
	return func() { vm.monitor("device_del " + id) }
}

func (vm *VM) monitor(line string) {
	vm.t.Helper()
	ctx, cancel := vm.deadline()
	defer cancel()
	require.NoError(vm.t, vm.machine.Monitor(ctx, line))
}

// Timeout sets how long each wait may take.
func Timeout(d time.Duration) Option { return func(vm *VM) { vm.timeout = d } }

// Boot installs a release, powers it on, and waits until the node is Ready.
func Boot(t *testing.T, release Release, options ...Option) *VM {
	t.Helper()
	vm := Install(t, release, options...)
	vm.PowerOn()
	vm.WaitForReady()
	return vm
}

// Install returns a VM that has a release on its disk and is switched off.
func Install(t *testing.T, release Release, options ...Option) *VM {
	t.Helper()
	vm := Blank(t, release, options...)
	if vm.config == nil {
		Config("monok8s.yaml", qemu.DefaultConfig)(vm)
	}
	install := disk.InstallOptions{Disk: vm.DiskPath(), Image: release.File(t), Config: vm.config, InPlace: true}
	require.NoError(t, disk.Install(t.Context(), install))
	return vm
}

// Blank returns a VM that is sized for a release, and has no disk yet.
func Blank(t *testing.T, release Release, options ...Option) *VM {
	machine := qemu.Options{Dir: t.TempDir(), Ctl: Ctl(t), KillWithParent: true, Monitor: true}
	vm := &VM{t: t, options: machine, timeout: 20 * time.Minute, served: http.NewServeMux()}
	if release.Kube == "" {
		// One processor is the cheapest to emulate, and enough without Kubernetes.
		vm.options.CPUs, vm.options.MemoryMiB, vm.timeout = 1, 1024, 10*time.Minute
	}
	for _, option := range options {
		option(vm)
	}
	t.Cleanup(func() {
		if vm.machine == nil {
			return
		}
		if t.Failed() {
			t.Logf("The console ended with:\n%s", vm.machine.Tail(80))
		}
		vm.PowerCut()
	})
	return vm
}

// Case runs one part of a story as a subtest, so that several share a boot.
// If it fails, the story ends.
func (vm *VM) Case(name string, test func(t *testing.T)) {
	vm.t.Helper()
	Case(&vm.t, name, test)
}

// Case runs a subtest of *current. While it runs, *current points to the subtest.
func Case(current **testing.T, name string, test func(t *testing.T)) {
	parent := *current
	parent.Helper()
	passed := parent.Run(name, func(t *testing.T) {
		*current = t
		defer func() { *current = parent }()
		test(t)
	})
	if !passed {
		parent.FailNow()
	}
}

// deadline bounds one wait. It ends before `go test` would panic, which would
// lose the console's tail.
func (vm *VM) deadline() (context.Context, context.CancelFunc) {
	timeout := vm.timeout
	if end, ok := vm.t.Deadline(); ok {
		timeout = min(timeout, time.Until(end)-5*time.Second)
	}
	return context.WithTimeout(context.Background(), timeout)
}

// PowerOn starts a VM that is off, and doesn't wait for it to boot.
func (vm *VM) PowerOn() {
	vm.t.Helper()
	if vm.machine != nil {
		require.False(vm.t, vm.machine.Running(), "the VM is on already")
		vm.PowerCut()
	}
	ctx, cancel := vm.deadline()
	defer cancel()
	machine, err := qemu.Start(ctx, vm.options)
	require.NoError(vm.t, err)
	powered, unplug := context.WithCancel(context.Background())
	vm.machine, vm.console, vm.server, vm.unplug = machine, machine.Console(), &http.Server{Handler: vm.served}, unplug
	go skipCountdowns(powered, machine.Console())

	listener, err := net.Listen("tcp", machine.ServeAddress.String())
	require.NoError(vm.t, err)
	go func(server *http.Server) { _ = server.Serve(listener) }(vm.server) // It ends with PowerCut's Close.
}

// skipCountdowns skips U-Boot's two-second countdown at each boot: it presses a key, and then types `boot`. A key
// that comes too late reaches the node as an empty line.
func skipCountdowns(ctx context.Context, console *qemu.Console) {
	keys := map[string]string{qemu.Countdown: "\r", "=> ": "boot\r"}
	pattern := regexp.MustCompile(qemu.Countdown + `|(?m:^=> )`)
	for stopping := false; ; {
		_, match, err := console.Expect(ctx, pattern)
		if err != nil {
			return
		}
		// Any other prompt means that nothing would boot, which the test should see.
		if match == qemu.Countdown || stopping {
			_ = console.Type(ctx, keys[match]) // If QEMU has gone, the next Expect says so.
		}
		stopping = match == qemu.Countdown
	}
}

// PowerCut kills QEMU. Every write that had reached the host is kept.
func (vm *VM) PowerCut() {
	vm.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	vm.unplug()
	require.NoError(vm.t, vm.machine.Kill(ctx))
	require.NoError(vm.t, vm.server.Close())
}

// PowerOff runs `ctl poweroff`, and waits until QEMU has exited.
func (vm *VM) PowerOff() {
	vm.t.Helper()
	vm.Enter("ctl poweroff")
	ctx, cancel := vm.deadline()
	defer cancel()
	require.NoError(vm.t, vm.machine.Wait(ctx))
}

// PressPowerButton does so, and waits until QEMU has exited.
func (vm *VM) PressPowerButton() {
	vm.t.Helper()
	vm.monitor("system_powerdown")
	ctx, cancel := vm.deadline()
	defer cancel()
	require.NoError(vm.t, vm.machine.Wait(ctx))
}

// PressKeys types on the VM's keyboard. It knows lower-case letters, digits and a few more keys.
func (vm *VM) PressKeys(text string) {
	vm.t.Helper()
	names := map[rune]string{' ': "spc", '/': "slash", '>': "shift-dot", '\n': "ret"}
	for _, key := range text {
		vm.monitor("sendkey " + cmp.Or(names[key], string(key)))
		time.Sleep(150 * time.Millisecond) // QEMU holds each key for 100 ms.
	}
}

// Forward returns an address on the host that leads to a port of the guest, until the next power-on.
func (vm *VM) Forward(port int) string {
	vm.t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(vm.t, err)
	require.NoError(vm.t, free.Close())
	vm.monitor(fmt.Sprintf("hostfwd_add net tcp:%s-%s:%d", free.Addr(), vm.machine.GuestAddress, port))
	return free.Addr().String()
}

// Machine returns the qemu.VM of the latest power-on.
func (vm *VM) Machine() *qemu.VM { return vm.machine }
