//go:build linux

package netcfg

import (
	"cmp"
	"slices"
)

// linkSizes are the MTUs that are asked for, with each port before its VLANs.
type linkSizes []linkSize

type linkSize struct {
	link
	// own is asked for the link itself, and carried is the largest for a VLAN on it.
	own, carried int
}

// wanted lets no VLAN's packets be larger than its port's.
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
