//go:build linux

package netcfg

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/packet"
	"github.com/vishvananda/netlink"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/retry"
)

// CheckVirtualIP returns why the management link can't hold an address, or nil.
func CheckVirtualIP(s State, address netip.Addr) error {
	if !s.Address.Contains(address) || address == s.Address.Addr() {
		return fmt.Errorf("%s is not a free address in the subnet of %s, which has %s", address, s.Iface, s.Address)
	}
	return nil
}

// HoldVirtualIP keeps an address on the management link until ctx ends. It renews the address at each interval, with a
// lifetime of three intervals, so the kernel removes it if this process dies.
func HoldVirtualIP(ctx context.Context, s State, address netip.Addr, every time.Duration) (err error) {
	if err := CheckVirtualIP(s, address); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ReleaseShared(s, address)) }()
	for round := 0; ; round++ {
		if err := HoldShared(s, address, 3*every); err != nil {
			return err
		}
		// Repeat the announcement, because a neighbour may miss one or get the last holder's answer late.
		if round < 4 || round%10 == 0 {
			if err := Announce(s, address); err != nil {
				return err
			}
		}
		if retry.Sleep(ctx, every) != nil {
			return nil
		}
	}
}

// HoldShared puts an address that moves between nodes on the management link, for a lifetime of whole seconds. No
// outgoing connection uses it, so none is cut when it goes: an IPv4 address is secondary, and an IPv6 one deprecated.
func HoldShared(s State, address netip.Addr, life time.Duration) error {
	iface, err := net.InterfaceByName(s.Iface)
	if err == nil {
		held := &netlink.Addr{LinkIndex: iface.Index, IPNet: ipNetOf(s.shared(address)), ValidLft: int(life.Seconds())}
		if held.PreferedLft = held.ValidLft; address.Is6() {
			held.PreferedLft, held.Flags = 0, unix.IFA_F_NODAD|unix.IFA_F_NOPREFIXROUTE
		}
		err = netlink.AddrReplace(nil, held)
	}
	if err != nil {
		return fmt.Errorf("adding %s to %s: %w", address, s.Iface, err)
	}
	return nil
}

// ReleaseShared undoes HoldShared.
func ReleaseShared(s State, address netip.Addr) error {
	iface, err := net.InterfaceByName(s.Iface)
	if err != nil {
		return nil //nolint:nilerr // The address has gone with its link.
	}
	return claim{iface.Index, s.shared(address)}.release()
}

func (s State) shared(address netip.Addr) netip.Prefix {
	if address.Is4() {
		return netip.PrefixFrom(address, s.Address.Bits())
	}
	return netip.PrefixFrom(address, address.BitLen())
}

// Announce makes the neighbours forget the last holder of an address.
func Announce(s State, address netip.Addr) error {
	iface, err := net.InterfaceByName(s.Iface)
	if err == nil && address.Is4() {
		err = sendGratuitousARP(iface, address)
	} else if err == nil {
		err = advertiseNeighbour(iface, address)
	}
	if err != nil {
		return fmt.Errorf("announcing %s on %s: %w", address, s.Iface, err)
	}
	return nil
}

func sendGratuitousARP(iface *net.Interface, address netip.Addr) error {
	conn, err := packet.Listen(iface, packet.Datagram, unix.ETH_P_ARP, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.WriteTo(slices.Concat(arpRequest, iface.HardwareAddr, address.AsSlice(),
		make([]byte, 6), address.AsSlice()), broadcast)
	return err
}

func advertiseNeighbour(iface *net.Interface, address netip.Addr) error {
	const override, targetMACOption, onLinkHopLimit = 0x20, 2, 255
	conn, err := net.ListenPacket("ip6:ipv6-icmp", "::")
	if err != nil {
		return err
	}
	defer conn.Close()
	// The kernel fills in the checksum.
	message := slices.Concat([]byte{byte(ipv6.ICMPTypeNeighborAdvertisement), 0, 0, 0, override, 0, 0, 0},
		address.AsSlice(), []byte{targetMACOption, 1}, iface.HardwareAddr)
	_, err = ipv6.NewPacketConn(conn).WriteTo(message,
		&ipv6.ControlMessage{HopLimit: onLinkHopLimit, IfIndex: iface.Index, Src: address.AsSlice()},
		&net.IPAddr{IP: net.IPv6linklocalallnodes})
	return err
}
