//go:build linux

package netcfg

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/uptime"
)

// claim is an address that this package added to a link, and so may remove.
type claim struct {
	Link    int          `json:"link"` // the index, which a rename doesn't change
	Address netip.Prefix `json:"address"`
}

// addAddress adds an address, or renews its lifetime. With a lifetime, the kernel removes an expired lease even when
// no agent is running.
func addAddress(l link, address netip.Prefix, from *lease) error {
	// Without this, removing an address also removes the subnet's secondary addresses.
	if err := setSysctl("net/ipv4/conf/"+l.name+"/promote_secondaries", "1"); err != nil {
		return err
	}
	addr := &netlink.Addr{IPNet: ipNetOf(address)}
	if address.Addr().Is6() {
		addr.Flags = unix.IFA_F_NODAD // Otherwise nothing can bind to it for a second, or while there is no carrier.
	}
	if from != nil {
		addr.ValidLft = int(max(0, from.Expires-uptime.Now())/time.Second) + 1
		addr.PreferedLft = addr.ValidLft
	}
	if err := netlink.AddrReplace(l.handle(), addr); err != nil {
		return fmt.Errorf("adding %s to %s: %w", address, l.name, err)
	}
	return nil
}

func (c claim) release() error {
	err := netlink.AddrDel(nil, &netlink.Addr{LinkIndex: c.Link, IPNet: ipNetOf(c.Address)})
	if err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("removing the address %s: %w", c.Address, err)
	}
	return nil
}
