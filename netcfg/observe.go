//go:build linux

package netcfg

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

// Observe returns the state of a network that another program manages, and changes nothing. The link is the one that s
// names, or else the default route's, or else the first physical one with an address. Names in s override the
// machine's.
func Observe(s Settings, etc string) (State, error) {
	links, err := listLinks()
	if err != nil {
		return State{}, err
	}
	defaults, err := dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{}, netlink.RT_FILTER_DST)
	})
	if err != nil {
		return State{}, fmt.Errorf("listing the routes: %w", err)
	}
	slices.SortStableFunc(defaults, func(a, b netlink.Route) int { return cmp.Compare(a.Priority, b.Priority) })
	for _, l := range candidates(links, defaults, linkSelector{name: s.Iface, mac: s.MAC}) {
		address, err := firstAddress(l)
		if err != nil {
			return State{}, err
		}
		if !address.IsValid() {
			continue
		}
		state := State{Iface: l.name, MAC: l.mac, Address: address, NoCarrier: !l.carrier}
		if i := slices.IndexFunc(defaults, func(r netlink.Route) bool { return r.LinkIndex == l.index }); i >= 0 {
			state.Gateway = addrOf(defaults[i].Gw)
		}
		return state.named(s, etc)
	}
	return State{}, fmt.Errorf("the system has given %s no IPv4 address; "+
		"set up its network, or set spec.network.managementCIDR. This machine has: %s",
		cmp.Or(s.Iface, "its links"), describe(links))
}

// candidates lists the links that may be the management link, the likeliest first.
func candidates(links []link, defaults []netlink.Route, want linkSelector) (found []link) {
	add := func(matches func(link) bool) {
		for _, l := range links {
			if matches(l) {
				found = append(found, l)
			}
		}
	}
	if want == (linkSelector{}) {
		for _, route := range defaults {
			add(func(l link) bool { return l.index == route.LinkIndex })
		}
	}
	add(want.matches)
	return found
}

func firstAddress(l link) (netip.Prefix, error) {
	addresses, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(l.handle(), netlink.FAMILY_V4) })
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("listing the addresses of %s: %w", l.name, err)
	}
	for _, a := range addresses {
		// Skip a link-local address, which a DHCP client uses only until it has a lease.
		if address := prefixOf(a.IPNet); address.Addr().IsGlobalUnicast() {
			return address, nil
		}
	}
	return netip.Prefix{}, nil
}

// named adds the hostname and the resolver's settings.
func (state State) named(s Settings, etc string) (State, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return State{}, err
	}
	resolver, err := os.ReadFile(filepath.Join(etc, "resolv.conf"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return State{}, err
	}
	state.Hostname = cmp.Or(s.Hostname, hostname)
	state.Nameservers, state.SearchDomains = parseResolvConf(string(resolver))
	state.Nameservers = slices.DeleteFunc(state.Nameservers, netip.Addr.Is6) // The system's may be of no use to a pod.
	return s.resolverOver(state), nil
}

func parseResolvConf(text string) (nameservers []netip.Addr, search []string) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		switch words[0] {
		case "nameserver":
			if server, err := netip.ParseAddr(words[1]); err == nil {
				nameservers = append(nameservers, server)
			}
		case "search", "domain":
			search = slices.DeleteFunc(words[1:], func(domain string) bool { return !isDomain(domain) })
		}
	}
	return nameservers, search
}
