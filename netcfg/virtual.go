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

// HoldVirtualIP keeps an address on the management link until ctx ends. It renews it
// every so often, and for three times that: if this process dies, the kernel takes it off.
//
// It has the link's own prefix length, which makes it a secondary address. No
// connection then comes from it, and none is cut when it goes.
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
		if err := netlink.AddrReplace(nil, &netlink.Addr{LinkIndex: iface.Index, IPNet: ipNetOf(prefix), ValidLft: life, PreferedLft: life}); err != nil {
			return fmt.Errorf("adding %s to %s: %w", address, s.Iface, err)
		}
		// A neighbour may miss one, or hear the last holder's answer late.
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
	_, err = conn.WriteTo(slices.Concat(arpRequest, iface.HardwareAddr, address.AsSlice(), make([]byte, 6), address.AsSlice()), everyone)
	return err
}
