//go:build linux

package node

import (
	"context"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"

	"monok8s.io/monok8s/addons"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/adoption/discovery"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/containers"
	"monok8s.io/monok8s/node/controlplane"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/machine"
	"monok8s.io/monok8s/node/network"
	"monok8s.io/monok8s/node/stick"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/supervise"
)

// system is all that the components reach beyond their Host: the kernel, other programs and sockets.
type system struct {
	network interface {
		network.ManagementKernel
		network.LinksKernel
		network.PathKernel
		network.PodsKernel
		HoldVirtualIP(context.Context, netcfg.State, netip.Addr, time.Duration) error
	}
	machine interface {
		machine.KernelCalls
		machine.ClockCalls
		machine.StorageCalls
		machine.SpareRoomCalls
	}
	supervisor interface {
		controlplane.Supervisor
		Restart(name string)
		StopAll()
	}
	addons         addons.Kernel
	activity       func(pid int) supervise.Activity
	engine         containers.Engine
	connectRuntime func(endpoint, node string) (containers.Client, error)
	kubeadmLog     io.Writer
	usb            stick.Disks

	flushDisks    func()
	slotDamaged   func() bool
	mountInactive func() (controlplane.Slot, error)

	listen      func(ctx context.Context, network, address string) (net.Listener, error)
	dial        func(ctx context.Context, network, address string) (net.Conn, error)
	serveStatus func(context.Context, func() status.Report) error
	announce    func(ctx context.Context, name string, waiting *discovery.Description) error
}

func linuxSystem(info host.Info) (system, error) {
	kubeadmLog, err := supervise.OpenLog(paths.Logs, "kubeadm")
	if err != nil {
		return system{}, err
	}
	supervisor, err := supervise.New(paths.Logs, paths.Children)
	if err != nil {
		return system{}, err
	}
	return system{
		network: network.Linux{}, machine: machine.Linux{}, supervisor: supervisor, activity: supervise.ActivityOf,
		engine: info.Runtime, connectRuntime: containers.Connect, kubeadmLog: kubeadmLog, usb: stick.Linux{Root: "/"},

		addons:        addons.Linux{},
		flushDisks:    syscall.Sync,
		slotDamaged:   func() bool { return disk.Damaged(info.Boot.Slot) },
		mountInactive: func() (controlplane.Slot, error) { return info.Boot.Disk.MountSlot(info.Boot.Slot.Other()) },

		listen: new(net.ListenConfig).Listen,
		dial:   new(net.Dialer).DialContext,
		serveStatus: func(ctx context.Context, report func() status.Report) error {
			return status.Serve(ctx, paths.StatusSocket, report)
		},
		announce: discovery.Announce,
	}, nil
}
