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
// lifetime of three intervals, so the kernel removes it if this process dies. The address has the link's own prefix
// length, which makes it secondary. So no outgoing connection uses it, and none is cut when it is removed.
func HoldVirtualIP(ctx context.Context, s State, address netip.Addr, every time.Duration) (err error) {
	prefix := netip.PrefixFrom(address, s.Address.Bits())
	if err := CheckVirtualIP(s, address); err != nil {
		return err
	}
	iface, err := net.InterfaceByName(s.Iface)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, claim{iface.Index, prefix}.release()) }()
	life := int((3 * every).Seconds())
	for round := 0; ; round++ {
		if err := netlink.AddrReplace(nil,
			&netlink.Addr{LinkIndex: iface.Index, IPNet: ipNetOf(prefix), ValidLft: life, PreferedLft: life}); err != nil {
			return fmt.Errorf("adding %s to %s: %w", address, s.Iface, err)
		}
		// Repeat the announcement, because a neighbour may miss one or get the last holder's answer late.
		if round < 4 || round%10 == 0 {
			if err := announce(iface, address); err != nil {
				return fmt.Errorf("announcing %s on %s: %w", address, s.Iface, err)
			}
		}
		if retry.Sleep(ctx, every) != nil {
			return nil
		}
	}
}

// announce sends a gratuitous ARP, so that the neighbours forget the last holder.
func announce(iface *net.Interface, address netip.Addr) error {
	conn, err := packet.Listen(iface, packet.Datagram, unix.ETH_P_ARP, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.WriteTo(slices.Concat(arpRequest, iface.HardwareAddr, address.AsSlice(),
		make([]byte, 6), address.AsSlice()), broadcast)
	return err
}
