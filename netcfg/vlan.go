//go:build linux

package netcfg

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// vlans are the indexes of the VLANs that this package created, and so may remove.
type vlans []int

// onVLAN returns a port's VLAN, which it creates if necessary and brings up. For ID 0 it returns the port.
func (made *vlans) onVLAN(port link, id int) (link, error) {
	if id == 0 {
		return port, nil
	}
	links, err := listLinks()
	if err != nil {
		return link{}, err
	}
	var l link
	if i := slices.IndexFunc(links, func(l link) bool { return l.parent == port.index && l.vlan == id }); i >= 0 {
		l = links[i]
	} else {
		suffix := fmt.Sprint(".", id)
		vlan := &netlink.Vlan{LinkAttrs: netlink.NewLinkAttrs(), VlanId: id}
		// Shorten a long name from the front, because names differ at their ends.
		vlan.Name, vlan.ParentIndex = port.name[max(0, len(port.name+suffix)-(unix.IFNAMSIZ-1)):]+suffix, port.index
		if err := netlink.LinkAdd(vlan); errors.Is(err, unix.EOPNOTSUPP) {
			return link{}, fmt.Errorf("making %s: the kernel has no VLANs (CONFIG_VLAN_8021Q)", vlan.Name)
		} else if err != nil {
			return link{}, fmt.Errorf("making %s: %w", vlan.Name, err)
		}
		*made = append(*made, vlan.Index)
		l = link{index: vlan.Index, name: vlan.Name, mac: port.mac, mtu: port.mtu, vlan: id, parent: port.index}
	}
	err = l.raise()
	l.up, l.carrier = true, port.carrier
	return l, err
}

// portOf returns the port that a VLAN is on. Any other link is its own port.
func portOf(l link) (link, error) {
	if l.vlan == 0 {
		return l, nil
	}
	port, err := netlink.LinkByIndex(l.parent)
	if err != nil {
		return link{}, fmt.Errorf("finding the port of %s: %w", l.name, err)
	}
	return linkOf(port), nil
}

func (made *vlans) removeAllBut(wanted ...int) (err error) {
	*made = slices.DeleteFunc(*made, func(index int) bool {
		if slices.Contains(wanted, index) {
			return false
		}
		if failure := netlink.LinkDel(link{index: index}.handle()); failure != nil && !errors.Is(failure, unix.ENODEV) {
			err = errors.Join(err, fmt.Errorf("removing a VLAN: %w", failure))
			return false
		}
		return true
	})
	return err
}
