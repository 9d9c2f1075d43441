//go:build linux

package netcfg

import (
	"net"
	"net/netip"
)

func isUnicast(a netip.Addr) bool {
	return a.Is4() && (a.IsGlobalUnicast() || a.IsLinkLocalUnicast())
}

// isHostAddress refuses a subnet's first and last address, except in a /31 or
// a /32, which have no others.
func isHostAddress(p netip.Prefix) bool {
	if !isUnicast(p.Addr()) || p.Bits() < 1 {
		return false
	}
	return p.Bits() > 30 || p.Addr() != p.Masked().Addr() && p.Contains(p.Addr().Next())
}

// isGateway reports whether a can be the gateway of a host, whose address may be unknown. The kernel refuses the first
// and last address of the host's subnet.
func isGateway(a netip.Addr, of netip.Prefix) bool {
	return isUnicast(a) && a != of.Addr() && (!of.Contains(a) || isHostAddress(netip.PrefixFrom(a, of.Bits())))
}

func isSubnet(p netip.Prefix) bool {
	return p.Bits() > 0 && p == p.Masked()
}

// addrOf converts an IP address. It returns the zero Addr for nil.
func addrOf(ip net.IP) netip.Addr {
	a, _ := netip.AddrFromSlice(ip)
	return a.Unmap()
}

func prefixOf(n *net.IPNet) netip.Prefix {
	bits, _ := n.Mask.Size()
	return netip.PrefixFrom(addrOf(n.IP), bits)
}

func ipNetOf(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}
