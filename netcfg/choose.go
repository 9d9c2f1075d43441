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
	// linkTimeout is how long one Up waits for a link and its carrier.
	linkTimeout = 15 * time.Second
	// driverTimeout is how long a remembered link has to appear. After that, the disk is assumed to be in another
	// board.
	driverTimeout = 5 * time.Second
)

// linkSelector selects a link: by name, or else the physical link with that MAC, or else any physical link.
type linkSelector struct {
	name, mac string
	// remembered is set if the MAC comes from an earlier boot, and not from the settings.
	remembered bool
}

func (w linkSelector) matches(l link) bool {
	if w.name != "" {
		return l.name == w.name
	}
	return l.physical && (w.mac == "" || l.mac == w.mac)
}

// choose returns the first matching link that has a carrier. A link that is selected by name or MAC needs no carrier
// if it has a static address or a valid lease.
func (w linkSelector) choose(links []link, hasAddress func(link) bool) (link, error) {
	var noCarrier []string
	for _, l := range links {
		if !w.matches(l) {
			continue
		}
		if l.carrier || w != (linkSelector{}) && hasAddress(l) {
			return l, nil
		}
		noCarrier = append(noCarrier, l.name)
	}
	names := strings.Join(noCarrier, ", ")
	switch {
	case names != "" && w.remembered:
		return link{}, fmt.Errorf("no carrier on %s, the link that this node has used before; "+
			"check its cable, or name another link in the config", names)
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
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	changed := watchLinks(ctx, func(link) bool { return true })
	driversLoaded := time.After(driverTimeout)
	want := m.linkSelector()
	for {
		links, raiseErr := m.raiseLinks(want)
		chosen, err := want.choose(links, m.hasAddress)
		if want == (linkSelector{}) {
			chosen, err = m.chooseFreely(links)
		}
		if err == nil && chosen.up {
			return chosen, nil
		}
		select {
		case <-changed:
		case <-driversLoaded:
			if want.remembered && !slices.ContainsFunc(links, want.matches) {
				slog.Warn("the link that this node used before is gone; choosing again", "mac", want.mac)
				want, m.boot.Memory.MAC = linkSelector{}, ""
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

func (m *Manager) linkSelector() linkSelector {
	if m.Settings.Iface != "" {
		return linkSelector{name: presentName(m.StateDir, m.Settings.Iface)}
	}
	return linkSelector{
		mac: cmp.Or(m.Settings.MAC, m.boot.Memory.MAC), remembered: m.Settings.MAC == "" && m.boot.Memory.MAC != "",
	}
}

func (m *Manager) hasAddress(l link) bool {
	return !m.Settings.dhcp() || m.boot.Lease.validOn(l, uptime.Now())
}

// raiseLinks brings up the matching links, because a link that is down shows no carrier. It then lists all links. An
// error on one link doesn't stop the others.
func (m *Manager) raiseLinks(want linkSelector) ([]link, error) {
	links, err := listLinks()
	errs := []error{err}
	for _, l := range links {
		if want.matches(l) && !l.up {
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

// lowerOthers takes down the links that were brought up only to look for a carrier.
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
