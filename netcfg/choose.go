//go:build linux

package netcfg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"monok8s.io/monok8s/internal/uptime"
)

const (
	// linkPatience is how long one Up waits for a link and its carrier.
	linkPatience = 15 * time.Second
	// driverPatience is how long a remembered link has to appear, before the
	// disk is taken to be in another board.
	driverPatience = 5 * time.Second
)

// wish says which link to take: the one of that name, else the physical one
// with that MAC, else any physical one.
type wish struct {
	name, mac string
	// remembered is set if the MAC is not from the settings.
	remembered bool
}

func (w wish) fits(l link) bool {
	if w.name != "" {
		return l.name == w.name
	}
	return l.physical && (w.mac == "" || l.mac == w.mac)
}

// choose returns the first link that fits and has a carrier. A link that is
// already decided may do without one, if it has an address that needs no server.
func (w wish) choose(links []link, hasAddress func(link) bool) (link, error) {
	var dark []string
	for _, l := range links {
		if !w.fits(l) {
			continue
		}
		if l.carrier || w != (wish{}) && hasAddress(l) {
			return l, nil
		}
		dark = append(dark, l.name)
	}
	names := strings.Join(dark, ", ")
	switch {
	case names != "" && w.remembered:
		return link{}, fmt.Errorf("no carrier on %s, the link that this node has used before; check its cable, or name another link in the config", names)
	case names != "":
		return link{}, fmt.Errorf("no carrier on %s; check the cable", names)
	case w.name != "":
		return link{}, fmt.Errorf("no link is named %q; this machine has: %s", w.name, describe(links))
	case w.mac != "":
		return link{}, fmt.Errorf("no link has the MAC %s; this machine has: %s", w.mac, describe(links))
	}
	return link{}, fmt.Errorf("no physical network link; is its driver loaded? This machine has: %s", describe(links))
}

// findLink waits for the management link, and leaves it up.
func (m *Manager) findLink(ctx context.Context) (link, error) {
	ctx, cancel := context.WithTimeout(ctx, linkPatience)
	defer cancel()
	changed := watchLinks(ctx, func(link) bool { return true })
	driversLoaded := time.After(driverPatience)
	want := m.wish()
	for {
		links, raiseErr := m.raiseLinks(want)
		chosen, err := want.choose(links, m.hasAddress)
		if err == nil && chosen.up {
			return chosen, nil
		}
		select {
		case <-changed:
		case <-driversLoaded:
			if want.remembered && !slices.ContainsFunc(links, want.fits) {
				slog.Warn("the link that this node used before is gone; choosing again", "mac", want.mac)
				want = wish{}
			}
		case <-ctx.Done():
			if raiseErr != nil {
				return link{}, raiseErr
			}
			if err == nil {
				err = fmt.Errorf("%s doesn't stay up", chosen.name)
			}
			return link{}, err
		}
	}
}

func (m *Manager) wish() wish {
	if m.Settings.Iface != "" {
		return wish{name: presentName(m.StateDir, m.Settings.Iface)}
	}
	return wish{mac: cmp.Or(m.Settings.MAC, m.boot.Memory.MAC), remembered: m.Settings.MAC == "" && m.boot.Memory.MAC != ""}
}

func (m *Manager) hasAddress(l link) bool {
	return !m.Settings.dhcp() || m.boot.Lease.holds(l, uptime.Now())
}

// raiseLinks brings up the links that fit, since one that is down shows no
// carrier, and then lists all links. One that fails doesn't stop the others.
func (m *Manager) raiseLinks(want wish) ([]link, error) {
	links, err := listLinks()
	errs := []error{err}
	for _, l := range links {
		if want.fits(l) && !l.up {
			if err := l.raise(); err != nil {
				errs = append(errs, err)
			} else {
				m.raised = append(m.raised, l)
			}
		}
	}
	links, err = listLinks()
	if err != nil {
		return nil, err
	}
	return links, errors.Join(errs...)
}

// lowerOthers puts back the links that were brought up only to look for a carrier.
func (m *Manager) lowerOthers(chosen link) {
	for _, l := range m.raised {
		if l.index == chosen.index {
			continue
		}
		if err := netlink.LinkSetDown(l.handle()); err != nil {
			slog.Warn("an unused link stays up", "link", l.name, "cause", err)
		}
	}
	m.raised = nil
}
