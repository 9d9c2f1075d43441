//go:build linux

package nstest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/paths"
)

const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWCGROUP

// keepPowered boots the node again and again, until it powers off or ctx ends.
func (n *Node) keepPowered(ctx context.Context) error {
	for {
		if reboot, err := n.bootOnce(ctx); !reboot || err != nil || ctx.Err() != nil {
			return err
		}
	}
}

func (n *Node) bootOnce(ctx context.Context) (reboot bool, err error) {
	device, err := attach(n.DiskPath())
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, device.detach()) }()
	group, err := newCgroup()
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, group.remove()) }()

	pid1, err := n.start(device, group)
	if err != nil {
		return false, err
	}
	n.pid.Store(int64(pid1.Process.Pid))
	defer n.pid.Store(0)
	exited := make(chan error, 1)
	go func() { exited <- pid1.Wait() }()
	unplug, err := n.network.plug(pid1.Process.Pid, n.Address)
	if err == nil {
		defer unplug()
		select {
		case end := <-exited:
			return askedToReboot(pid1, end)
		case <-ctx.Done():
			err = errors.Join(group.freeze(), device.dropUnsynced(n.Path(paths.DataMount)))
		}
	}
	err = errors.Join(err, group.set("cgroup.kill"))
	<-exited //nolint:errcheck // It was killed.
	return false, err
}

// start chooses a slot as the boot script does.
func (n *Node) start(device loop, group cgroup) (*exec.Cmd, error) {
	state, _ := device.layout.State().Read() // The zero state stands for none.
	slot, next := state.Next()
	if next != state {
		if err := device.layout.State().Write(next); err != nil {
			return nil, err
		}
	}
	settings, err := json.Marshal(firmware{Root: n.dir, Slot: slot, SlotDevice: device.layout.Slot(slot).Device, Devices: device.devices()})
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(group.dir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	pid1 := exec.Command("/proc/self/exe")
	pid1.Env, pid1.Stdout, pid1.Stderr = []string{firmwareEnv + "=" + string(settings)}, n.console, n.console
	pid1.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces, UseCgroupFD: true, CgroupFD: int(dir.Fd()), Setsid: true}
	if _, err := pid1.StdinPipe(); err != nil { // A keyboard that nobody touches.
		return nil, err
	}
	return pid1, pid1.Start()
}

// askedToReboot goes by the signal that the kernel reports for reboot(2) in a PID namespace.
func askedToReboot(pid1 *exec.Cmd, end error) (bool, error) {
	switch pid1.ProcessState.Sys().(syscall.WaitStatus).Signal() {
	case unix.SIGHUP:
		return true, nil
	case unix.SIGINT:
		return false, nil
	}
	return false, fmt.Errorf("the node's init ended: %w", end)
}
