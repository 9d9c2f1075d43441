// Package pool parses the addresses that load balancers may have.
package pool

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Pool is a list of address ranges. They may overlap.
type Pool []span

type span struct{ first, last netip.Addr }

// Parse reads entries, each of which is an address, a range FIRST-LAST, or a subnet.
func Parse(entries ...string) (p Pool, err error) {
	for _, entry := range entries {
		s := parseSpan(entry)
		usable := func(a netip.Addr) bool { return a.IsGlobalUnicast() && a.Zone() == "" && !a.Is4In6() }
		switch {
		case !s.first.IsValid() || !s.last.IsValid():
			return nil, fmt.Errorf("%.60q is not like 192.0.2.50, 192.0.2.50-192.0.2.59 or 192.0.2.48/28", entry)
		case s.first.Is4() != s.last.Is4() || s.last.Less(s.first):
			return nil, fmt.Errorf("%q is not a range from a lower to a higher address of one family", entry)
		case !usable(s.first) || !usable(s.last):
			return nil, fmt.Errorf("%q has loopback, link-local or multicast addresses; "+
				"give some that other hosts can reach", entry)
		}
		p = append(p, s)
	}
	return p, nil
}

func parseSpan(entry string) (s span) {
	if subnet, err := netip.ParsePrefix(entry); err == nil && subnet == subnet.Masked() {
		last := subnet.Addr().AsSlice()
		for bit := subnet.Bits(); bit < 8*len(last); bit++ {
			last[bit/8] |= 0x80 >> (bit % 8)
		}
		s.first = subnet.Addr()
		s.last, _ = netip.AddrFromSlice(last) // It has the length of an address.
		return s
	}
	first, last, isRange := strings.Cut(entry, "-")
	if !isRange {
		last = first
	}
	s.first, _ = netip.ParseAddr(strings.TrimSpace(first)) // The caller refuses the zero value.
	s.last, _ = netip.ParseAddr(strings.TrimSpace(last))
	return s
}

// Contains reports whether an address is in the pool.
func (p Pool) Contains(address netip.Addr) bool { return p.Overlaps(Pool{{address, address}}) }

// Overlaps reports whether two pools have an address in common.
func (p Pool) Overlaps(other Pool) bool {
	return slices.ContainsFunc(p, func(a span) bool {
		return slices.ContainsFunc(other, func(b span) bool { return !a.last.Less(b.first) && !b.last.Less(a.first) })
	})
}

// HasFamily reports whether the pool has IPv4 addresses, or IPv6 addresses.
func (p Pool) HasFamily(ipv4 bool) bool {
	return slices.ContainsFunc(p, func(s span) bool { return s.first.Is4() == ipv4 })
}

// FirstFree returns the first address of a family that isn't taken. It skips those that usually stand for a whole
// subnet: an IPv4 address that ends in 0 or 255, and an IPv6 address whose second half is zero.
func (p Pool) FirstFree(ipv4 bool, taken func(netip.Addr) bool) (netip.Addr, bool) {
	for _, s := range p {
		for a := s.first; a.Is4() == ipv4 && a.IsValid() && !s.last.Less(a); a = a.Next() {
			octets := a.As16()
			isEdge := ipv4 && (octets[15] == 0 || octets[15] == 255) || !ipv4 && [8]byte(octets[8:]) == [8]byte{}
			if !taken(a) && (!isEdge || s.first == s.last) {
				return a, true
			}
		}
	}
	return netip.Addr{}, false
}
