//go:build linux

package netcfg

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
)

// Survey is the network as the kernel reports it, whoever set it up.
type Survey struct {
	Links         []SurveyedLink  `json:"links"`
	Routes        []SurveyedRoute `json:"routes"`
	Nameservers   []netip.Addr    `json:"nameservers,omitempty"`
	SearchDomains []string        `json:"searchDomains,omitempty"`
	Firewall      bool            `json:"firewall"`
}

// SurveyedLink is a link in a Survey.
type SurveyedLink struct {
	Name      string         `json:"name"`
	MAC       string         `json:"mac,omitempty"`
	Up        bool           `json:"up"`
	Carrier   bool           `json:"carrier"`
	MTU       int            `json:"mtu"`
	Addresses []netip.Prefix `json:"addresses,omitempty"`
	Received  uint64         `json:"receivedPackets"`
	Sent      uint64         `json:"sentPackets"`
	Errors    uint64         `json:"errors"`
}

// SurveyedRoute is a route in a Survey.
type SurveyedRoute struct {
	To     netip.Prefix `json:"to"`
	Via    netip.Addr   `json:"via,omitzero"`
	Link   string       `json:"link"`
	Metric int          `json:"metric"`
}

// TakeSurvey reads the network from the kernel. It omits the loopback, the pods' links, and link-local addresses and
// routes.
func TakeSurvey() (s Survey, err error) {
	links, linksErr := dump(netlink.LinkList)
	addresses, addressesErr := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	routes, routesErr := dump(func() ([]netlink.Route, error) { return netlink.RouteList(nil, netlink.FAMILY_ALL) })
	resolver, err := os.ReadFile("/etc/resolv.conf")
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err := errors.Join(linksErr, addressesErr, routesErr, err); err != nil {
		return s, fmt.Errorf("looking at the network: %w", err)
	}
	s.Nameservers, s.SearchDomains = parseResolvConf(string(resolver))
	_, err = os.Stat(firewallMark)
	s.Firewall = err == nil
	for _, found := range links {
		l := linkOf(found)
		if l.name == "lo" || found.Type() == "veth" && found.Attrs().MasterIndex != 0 {
			continue
		}
		entry := SurveyedLink{Name: l.name, MAC: l.mac, Up: l.up, Carrier: l.carrier, MTU: l.mtu}
		if counts := found.Attrs().Statistics; counts != nil {
			entry.Received, entry.Sent, entry.Errors = counts.RxPackets, counts.TxPackets, counts.RxErrors+counts.TxErrors
		}
		for _, a := range addresses {
			if a.LinkIndex == l.index && !a.IP.IsLinkLocalUnicast() {
				entry.Addresses = append(entry.Addresses, prefixOf(a.IPNet))
			}
		}
		s.Links = append(s.Links, entry)
		for _, r := range routes {
			if r.LinkIndex == l.index && r.Dst != nil && !r.Dst.IP.IsLinkLocalUnicast() {
				s.Routes = append(s.Routes, SurveyedRoute{prefixOf(r.Dst), addrOf(r.Gw), l.name, r.Priority})
			}
		}
	}
	slices.SortStableFunc(s.Routes, func(a, b SurveyedRoute) int { return a.To.Compare(b.To) })
	return s, nil
}
