//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Gateway is the bridge's own address, in the nodes' subnet. Nothing is routed beyond it.
var Gateway = netip.MustParsePrefix("192.0.2.1/24")

const (
	// VirtualIP is the API's address in a cluster with several control planes.
	VirtualIP = "192.0.2.5"
	// BridgeName is the link that has the Gateway address, in the gateway's network namespace.
	BridgeName = "switch"

	nodeLinkName = "eth0"
)

// bridge joins the nodes. It is in the holder's network namespace.
type bridge struct{ index int }

func newBridge() (bridge, error) {
	attributes := netlink.NewLinkAttrs()
	// Without a MAC of its own, a bridge changes it as ports come and go.
	attributes.Name, attributes.HardwareAddr = BridgeName, macOf(Gateway.Addr())
	link := &netlink.Bridge{LinkAttrs: attributes}
	address, err := netlink.ParseAddr(Gateway.String())
	if err != nil {
		return bridge{}, err
	}
	err = inOrder(
		func() error { return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}) },
		func() error { return netlink.LinkAdd(link) },
		func() error { return netlink.AddrAdd(link, address) },
		func() error { return netlink.LinkSetUp(link) },
	)
	if err != nil {
		return bridge{}, fmt.Errorf("making the nodes' bridge: %w", err)
	}
	return bridge{link.Index}, nil
}

func macOf(address netip.Addr) net.HardwareAddr { return append([]byte{2, 0}, address.AsSlice()...) }

// addPort makes a cable with one end in the namespace of a node's process, and returns the other end, still down.
func (bridge) addPort(id nodeID, pid int) (netlink.Link, error) {
	cable := netlink.NewVeth(netlink.NewLinkAttrs())
	cable.Name = id.name()
	cable.PeerName, cable.PeerHardwareAddr, cable.PeerNamespace = nodeLinkName, macOf(id.address()), netlink.NsPid(pid)
	if err := netlink.LinkAdd(cable); err != nil {
		return nil, fmt.Errorf("making the veth link of %s: %w", id.name(), err)
	}
	return cable, nil
}

// configure connects a port as far as the node's faults allow.
func (b bridge) configure(port netlink.Link, faults State) error {
	master, setCarrier := b.index, netlink.LinkSetUp
	if faults.Partitioned {
		master = 0
	}
	if faults.Unplugged {
		setCarrier = netlink.LinkSetDown
	}
	// A port outside the bridge would otherwise answer ARP for the gateway, whose namespace it is in.
	err := errors.Join(netlink.LinkSetARPOff(port), netlink.LinkSetMasterByIndex(port, master), setCarrier(port))
	if errors.Is(err, unix.ENODEV) {
		return nil // The boot has just ended. The next one gets a new port, with the same faults.
	}
	return err
}
