//go:build linux

package netcfg

import (
	"cmp"
	"slices"
)

// linkSizes are the requested MTUs, with each port before its VLANs.
type linkSizes []linkSize

type linkSize struct {
	link
	// own is the MTU requested for the link itself. carried is the largest one requested for a VLAN on it.
	own, carried int
}

// wanted returns the MTU to set, which is at least that of every VLAN on the link.
func (s linkSize) wanted() int { return max(cmp.Or(s.own, s.mtu), s.carried) }

func (s linkSizes) find(index int) int {
	return slices.IndexFunc(s, func(size linkSize) bool { return size.index == index })
}

func (s *linkSizes) of(l link) *linkSize {
	if s.find(l.index) < 0 {
		*s = append(*s, linkSize{link: l})
	}
	return &(*s)[s.find(l.index)]
}

func (s *linkSizes) set(l link, mtu int) { s.of(l).own = mtu }

func (s *linkSizes) carry(port link, mtu int) {
	size := s.of(port)
	size.carried = max(size.carried, mtu)
}
