//go:build linux

package netcfg

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/paths"
)

const extrasFile = paths.Run + "/network-extras.json"

// Link is a port, by its name or its MAC, or a VLAN on it.
type Link struct {
	Name, MAC string
	VLAN, MTU int
	Addresses []netip.Prefix
}

// Route is a static route. A link-local router is assumed to be on the management link. In a lease, the router 0.0.0.0
// means that the subnet is on the link itself.
type Route struct {
	To  netip.Prefix `json:"to"`
	Via netip.Addr   `json:"via"`
}

// MTUError means that a link can't carry packets of the requested size.
type MTUError struct {
	Link  string
	MTU   int
	Cause error
}

func (e MTUError) Error() string {
	return fmt.Sprintf("%s doesn't accept an MTU of %d: %s", e.Link, e.MTU, e.Cause)
}

// Extras are all static network settings other than the management link's IPv4 address. Calls must not overlap.
type Extras struct {
	// Management has the current name of the management link, and its further settings.
	Management Link
	Links      []Link
	Routes     []Route
	StateDir   string // the same as Manager.StateDir
}

// extrasRecord lists what Apply has changed in this boot, so that it can be undone.
type extrasRecord struct {
	Format int     `json:"format"`
	Claims []claim `json:"claims,omitempty"`
	Made   vlans   `json:"madeVLANs,omitempty"`
	// MTUs are the links' original MTUs, by index.
	MTUs map[int]int `json:"mtus"`
}

// extrasPass is the state of one call of Apply. It collects what is still wanted.
type extrasPass struct {
	extrasRecord
	claimed []claim
	used    []int
	sizes   linkSizes
}

// Apply applies the settings, and undoes those of earlier Extras. It continues after an error.
func (e Extras) Apply() error {
	p := extrasPass{extrasRecord: extrasRecord{Format: format, MTUs: map[int]int{}}}
	if err := jsonfile.Read(extrasFile, format, &p.extrasRecord); err != nil {
		slog.Warn("the last agent's record of links can't be read", "cause", err)
	}
	management, err := p.setUp(e.Management, "")
	errs := []error{err}
	for _, l := range e.Links {
		_, err := p.setUp(l, e.StateDir)
		errs = append(errs, err)
	}
	return errors.Join(append(errs, p.resize(), p.undoUnwanted(), jsonfile.Write(extrasFile, p.extrasRecord, 0o644),
		routeStatic(e.Routes, management))...)
}

// Keep applies the settings again whenever a link changes, because a link that goes down loses its routes and IPv6
// addresses. It reports each outcome, until ctx ends.
func (e Extras) Keep(ctx context.Context, report func(error)) {
	changed := watchLinks(ctx, func(l link) bool { return l.physical || l.vlan != 0 || l.name == e.Management.Name })
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(30 * time.Second):
		}
		report(e.Apply())
	}
}

func (p *extrasPass) setUp(want Link, stateDir string) (link, error) {
	links, err := listLinks()
	if err != nil {
		return link{}, err
	}
	port, err := linkSelector{name: presentName(stateDir, want.Name), mac: want.MAC}.choose(links, func(link) bool {
		return true
	})
	if err != nil {
		return link{}, err
	}
	rememberPort(stateDir, want.Name, port)
	if err := port.raise(); err != nil {
		return link{}, err
	}
	l, err := p.Made.onVLAN(port, want.VLAN)
	if p.used = append(p.used, l.index); err != nil {
		return link{}, err
	}
	if want.MTU != 0 {
		if i := slices.IndexFunc(links, func(o link) bool { return l.vlan != 0 && o.index == l.parent }); i >= 0 {
			p.sizes.carry(links[i], want.MTU)
		}
		p.sizes.set(l, want.MTU)
	}
	for _, address := range want.Addresses {
		p.claimed = append(p.claimed, claim{l.index, address})
		err = errors.Join(err, addAddress(l, address, nil))
	}
	return l, err
}

// resize sets each MTU only once, because a change wakes up Keep and resets some ports.
func (p *extrasPass) resize() (err error) {
	for _, size := range p.sizes {
		if p.MTUs[size.index] == 0 {
			p.MTUs[size.index] = size.mtu
		}
		if failure := netlink.LinkSetMTU(size.handle(), size.wanted()); failure != nil {
			err = errors.Join(err, MTUError{size.name, size.wanted(), failure})
		}
	}
	return err
}

func (p *extrasPass) undoUnwanted() error {
	var management bootRecord
	// An address may have become the management link's. Without a record, none has.
	_ = jsonfile.Read(bootFile, format, &management)
	var errs []error
	for _, c := range p.Claims {
		if !slices.Contains(p.claimed, c) && !slices.Contains(management.Claims, c) {
			errs = append(errs, c.release())
		}
	}
	p.Claims = p.claimed
	for index, mtu := range p.MTUs {
		if p.sizes.find(index) >= 0 {
			continue
		}
		if err := netlink.LinkSetMTU(link{index: index}.handle(), mtu); err != nil && !errors.Is(err, unix.ENODEV) {
			errs = append(errs, fmt.Errorf("restoring a link's MTU: %w", err))
		}
		delete(p.MTUs, index)
	}
	return errors.Join(append(errs, p.Made.removeAllBut(p.used...))...)
}

func routeStatic(routes []Route, management link) error {
	addresses, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	if err != nil {
		return fmt.Errorf("listing the addresses: %w", err)
	}
	var want []netlink.Route
	for _, r := range routes {
		route := netlink.Route{LinkIndex: management.index, Dst: ipNetOf(r.To), Gw: r.Via.AsSlice()}
		if r.Via.Is4() || !r.Via.IsLinkLocalUnicast() {
			i := slices.IndexFunc(addresses, func(a netlink.Addr) bool { return prefixOf(a.IPNet).Contains(r.Via) })
			if i < 0 {
				err = errors.Join(err, fmt.Errorf("the route to %s: no link's subnet has its router, %s", r.To, r.Via))
				continue
			}
			route.LinkIndex = addresses[i].LinkIndex
		}
		want = append(want, route)
	}
	if failure := setRoutes(staticMetric, want); failure != nil {
		err = errors.Join(err, fmt.Errorf("setting the static routes: %w", failure))
	}
	return err
}
