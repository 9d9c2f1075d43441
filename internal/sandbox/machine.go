//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/paths"
)

const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWCGROUP

// machine is a node's hardware, in the holder: its power switch and its network cable.
type machine struct {
	id     nodeID
	bridge bridge
	cgroup cgroup

	// switching is held for the whole of a start or a cut, and guards the two fields below it.
	switching sync.Mutex
	cutPower  context.CancelFunc
	off       chan struct{} // closed once the node is off

	mu    sync.Mutex
	state State
	port  netlink.Link // the bridge's end of the cable, or nil between boots
}

func (m *machine) currentState() State {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

func (m *machine) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

// start returns once the node's first process runs.
func (m *machine) start() (changed bool, err error) {
	m.switching.Lock()
	defer m.switching.Unlock()
	if m.currentState().On {
		return false, nil
	}
	m.update(func() { m.state.On, m.state.Failure = true, "" })
	ctx, cancel := context.WithCancel(context.Background())
	started, off := make(chan struct{}), make(chan struct{})
	m.cutPower, m.off = cancel, off
	go func() {
		defer close(off)
		err := m.run(ctx, sync.OnceFunc(func() { close(started) }))
		m.update(func() {
			m.state.On = false
			if err != nil {
				m.state.Failure = err.Error()
			}
		})
	}()
	select {
	case <-started:
		return true, nil
	case <-off:
		return true, m.failure()
	}
}

// cut returns once the node's processes have ended and its disk is free.
func (m *machine) cut() (changed bool, err error) {
	m.switching.Lock()
	defer m.switching.Unlock()
	if !m.currentState().On {
		return false, nil
	}
	m.cutPower()
	<-m.off
	return true, m.failure()
}

func (m *machine) failure() error {
	if failure := m.currentState().Failure; failure != "" {
		return errors.New(failure)
	}
	return nil
}

// setLink sets one of the link's faults in m.state. It holds for this boot and all later ones.
func (m *machine) setLink(fault *bool, value bool) (changed bool, err error) {
	m.update(func() {
		changed, *fault = *fault != value, value
		if m.port != nil {
			err = m.bridge.configure(m.port, m.state)
		}
	})
	return changed, err
}

// run boots the node again after each reboot, until it powers off or ctx ends.
func (m *machine) run(ctx context.Context, started func()) error {
	console, err := os.OpenFile(filepath.Join(m.id.name(), consoleFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer console.Close()
	for {
		reboot, err := m.bootOnce(ctx, console, started)
		if ctx.Err() != nil {
			fmt.Fprintln(console, "--- power cut ---")
			return err
		}
		if err != nil || !reboot {
			return err
		}
	}
}

func (m *machine) bootOnce(ctx context.Context, console *os.File, started func()) (reboot bool, err error) {
	device, err := attach(filepath.Join(m.id.name(), diskFile))
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, device.detach()) }()
	if err := m.cgroup.create(); err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, m.cgroup.remove()) }()

	pid1, err := m.startFirmware(device, console)
	if err != nil {
		return false, err
	}
	exited := make(chan error, 1)
	go func() { exited <- pid1.Wait() }()
	defer m.disconnect()
	if err = m.connect(pid1.Process.Pid); err == nil {
		started()
		select {
		case end := <-exited:
			return askedToReboot(pid1, end)
		case <-ctx.Done():
			err = errors.Join(m.cgroup.freeze(), device.dropUnsynced(pathIn(pid1.Process.Pid, paths.DataMount)))
		}
	}
	err = errors.Join(err, m.cgroup.kill())
	<-exited //nolint:errcheck // It was killed.
	return false, err
}

// connect gives a new boot its cable, with the faults that are in force.
func (m *machine) connect(pid int) (err error) {
	m.update(func() {
		m.state.PID = pid
		if m.port, err = m.bridge.addPort(m.id, pid); err == nil {
			err = m.bridge.configure(m.port, m.state)
		}
	})
	return err
}

func (m *machine) disconnect() {
	m.update(func() {
		if m.port != nil {
			// The kernel removes the cable with the node's namespace too, but maybe only after the next boot starts.
			_ = netlink.LinkDel(m.port)
		}
		m.port, m.state.PID = nil, 0
	})
}

// startFirmware chooses a slot as the boot script does, and starts the node's first process.
func (m *machine) startFirmware(device loop, console *os.File) (*exec.Cmd, error) {
	state, _ := device.layout.State().Read() // The zero state stands for none.
	slot, next := state.Next()
	if next != state {
		if err := device.layout.State().Write(next); err != nil {
			return nil, err
		}
	}
	settings, err := json.Marshal(firmware{
		Root: m.id.name(), Slot: slot, SlotDevice: device.layout.Slot(slot).Device, Devices: device.devices(),
	})
	if err != nil {
		return nil, err
	}
	group, err := os.Open(string(m.cgroup))
	if err != nil {
		return nil, err
	}
	defer group.Close()
	pid1 := newProcess(firmwareName, string(settings))
	pid1.Stdout, pid1.Stderr = console, console
	attributes := pid1.SysProcAttr
	attributes.Cloneflags, attributes.UseCgroupFD, attributes.CgroupFD = namespaces, true, int(group.Fd())
	if _, err := pid1.StdinPipe(); err != nil { // The console's input stays open and empty.
		return nil, err
	}
	return pid1, pid1.Start()
}

// askedToReboot reads the signal that the kernel reports for reboot(2) in a PID namespace.
func askedToReboot(pid1 *exec.Cmd, end error) (bool, error) {
	switch pid1.ProcessState.Sys().(syscall.WaitStatus).Signal() {
	case unix.SIGHUP:
		return true, nil
	case unix.SIGINT:
		return false, nil
	}
	if end == nil {
		return false, errors.New("the node's init exited")
	}
	return false, fmt.Errorf("the node's init ended: %w", end)
}
