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

// claim is an address that we put on a link, and so may take off again.
type claim struct {
	Link    int          `json:"link"` // the index, which a rename doesn't change
	Address netip.Prefix `json:"address"`
}

// addAddress adds an address, or renews its lifetime in place. The lifetime
// makes the kernel end a lease even when no agent is running.
func addAddress(l link, address netip.Prefix, from *lease) error {
	// Without this, an address that goes takes the subnet's later ones with it.
	if err := setSysctl("net/ipv4/conf/"+l.name+"/promote_secondaries", "1"); err != nil {
		return err
	}
	addr := &netlink.Addr{IPNet: ipNetOf(address)}
	if address.Addr().Is6() {
		addr.Flags = unix.IFA_F_NODAD // Or nothing could bind to it for a second, or without a carrier.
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
