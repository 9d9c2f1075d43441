package qemu

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
)

// The addresses of QEMU's user-mode network.
var (
	subnet        = netip.MustParsePrefix("10.0.2.0/24")
	gateway       = netip.MustParseAddr("10.0.2.2")
	nameserver    = netip.MustParseAddr("10.0.2.3")
	firstLease    = netip.MustParseAddr("10.0.2.15")
	releaseServer = netip.MustParseAddr("10.0.2.100")
	serveURL      = "http://" + releaseServer.String()
)

const apiPort = 6443

func (vm *VM) netdev(ctl string) string {
	restrict := "on"
	if vm.Online {
		restrict = "off"
	}
	// guestfwd runs a command for each connection, because its other form supports only one connection per QEMU
	// process. QEMU first splits its options at commas, and then splits the command as a shell would.
	pipe := "'" + strings.ReplaceAll(ctl, "'", `'\''`) + "' vm pipe " + vm.ServeAddress.String()
	return fmt.Sprintf("user,id=net,ipv6=off,restrict=%s,hostfwd=tcp:%s-%s:%d,guestfwd=tcp:%s:80-cmd:%s",
		restrict, vm.APIAddress, vm.GuestAddress, apiPort, releaseServer, strings.ReplaceAll(pipe, ",", ",,"))
}

// choosePorts keeps the last start's ports where they are still free, so that
// kubeconfigs that were copied elsewhere go on working.
func (vm *VM) choosePorts() error {
	for _, address := range []*netip.AddrPort{&vm.APIAddress, &vm.ServeAddress} {
		listener, err := listenOnLoopback(address.Port())
		if err != nil {
			listener, err = listenOnLoopback(0)
		}
		if err != nil {
			return fmt.Errorf("find a free port: %w", err)
		}
		defer listener.Close() // Held until both are chosen, so that they differ.
		*address = netip.MustParseAddrPort(listener.Addr().String())
	}
	return nil
}

func listenOnLoopback(port uint16) (net.Listener, error) {
	return net.Listen("tcp4", fmt.Sprintf("127.0.0.1:%d", port))
}

// guestAddress returns the address that the node on a disk will use. If its config files have an error, the node
// keeps the config of its last boot, and so its last address.
func guestAddress(diskPath string, last netip.Addr) (netip.Addr, error) {
	layout, err := disk.Read(diskPath)
	if err != nil {
		return netip.Addr{}, err
	}
	onDisk, err := layout.BootFiles(config.IsConfigFile)
	if err != nil {
		return netip.Addr{}, err
	}
	var files []config.File
	for _, f := range onDisk {
		files = append(files, config.File(f))
	}
	loaded, err := config.Load(files...)
	switch {
	case err == nil:
		return addressFor(loaded.Spec.Network.ManagementCIDR)
	case last.IsValid():
		return last, nil
	}
	return firstLease, nil
}

// addressFor returns the guest's address, given its config's managementCIDR.
func addressFor(cidr string) (netip.Addr, error) {
	if cidr == "" {
		return firstLease, nil
	}
	prefix, err := netip.ParsePrefix(cidr)
	switch address := prefix.Addr(); {
	case err != nil:
	case prefix.Masked() != subnet:
		err = fmt.Errorf("%s is not on the VM's network, %s", cidr, subnet)
	case address == gateway || address == nameserver || address == releaseServer:
		err = errors.New(address.String() + " is one of QEMU's own addresses")
	default:
		return address, nil
	}
	return netip.Addr{}, fmt.Errorf("spec.network.managementCIDR: %w; try %s/24, or leave it out for DHCP",
		err, firstLease)
}
