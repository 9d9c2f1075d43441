//go:build linux

package netcfg

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/uptime"
)

// Manager sets up the management link and keeps it working. Calls to Up and
// Keep must not overlap.
type Manager struct {
	Settings Settings
	Etc      string // "/etc" if empty
	StateDir string // survives a reboot; if empty, nothing is remembered
	// OnChange, if set, is called by Keep when the state changes, and after the link has been down, which removes its
	// routes. Keep waits for it.
	OnChange func(State)

	boot   bootRecord
	raised []link // brought up to look for a carrier
	link   link
	state  State
}

// Up configures the loopback, the link, its address and default route, the hostname and the resolver. If the node is
// configured already, it changes nothing and asks no server. It gives up within a minute, and the caller should try
// again, unless the error is retry.Permanent, which means that the settings are wrong.
func (m *Manager) Up(ctx context.Context) (State, error) {
	if err := raiseLoopback(); err != nil {
		return State{}, err
	}
	if err := m.Settings.check(); err != nil {
		return State{}, retry.Permanent(err)
	}
	m.recall()
	if m.boot.VLAN != m.Settings.VLAN {
		m.boot.VLAN, m.boot.Lease = m.Settings.VLAN, nil
	}
	port, err := m.findLink(ctx)
	if err != nil {
		return State{}, err
	}
	if m.searching() {
		port = m.search(ctx, port)
	}
	rememberPort(m.StateDir, m.Settings.Iface, port)
	l, err := m.onVLAN(port)
	if err != nil {
		return State{}, err
	}
	if !m.Settings.dhcp() {
		m.boot.Lease = nil
	} else if !m.boot.Lease.validOn(l, uptime.Now()) {
		if m.boot.Lease, err = m.dhcpClient(l).acquire(ctx, m.boot.Memory.Address); err != nil {
			m.noteUnanswered(port)
			return State{}, err
		}
	}
	if err := m.apply(l); err != nil {
		return State{}, err
	}
	if !m.searching() {
		m.lowerOthers(port)
	}
	return m.state, nil
}

// onVLAN returns the link that the address goes on, and removes the VLANs of earlier settings.
func (m *Manager) onVLAN(port link) (l link, err error) {
	defer m.saveBoot()
	if l, err = m.boot.Made.onVLAN(port, m.Settings.VLAN); err != nil {
		return l, err
	}
	return l, m.boot.Made.removeAllBut(l.index)
}

func (m *Manager) dhcpClient(l link) dhcpClient {
	return dhcpClient{link: l, hostname: cmp.Or(m.Settings.Hostname, m.boot.Memory.Hostname)}
}

// withChoices returns the memory updated with the link, hostname and address that the settings leave open.
func (kept memory) withChoices(s Settings, l link, leased *lease) memory {
	offered := ""
	if leased != nil {
		kept.Address, offered = leased.Address.Addr(), leased.Hostname
	}
	if s.Iface+s.MAC == "" && leased != nil {
		kept.MAC = l.mac
	}
	if s.Hostname == "" {
		kept.Hostname = cmp.Or(kept.Hostname, offered, hostnameOfMAC(l.mac))
	}
	return kept
}

// apply brings the machine in line with the settings and the lease.
func (m *Manager) apply(l link) error {
	m.boot.Memory = m.boot.Memory.withChoices(m.Settings, l, m.boot.Lease)
	state := m.Settings.over(m.boot.Lease)
	state.Hostname = cmp.Or(m.Settings.Hostname, m.boot.Memory.Hostname)
	state.Iface, state.MAC, state.NoCarrier = l.name, l.mac, !l.carrier

	if err := m.moveTo(l, state); err != nil {
		return err
	}
	if err := routeLeased(l, state); err != nil {
		state.Problem = err.Error() // One bad route must not cost the node its address.
	}
	if err := writeNames(cmp.Or(m.Etc, "/etc"), state); err != nil {
		return err
	}
	m.remember()
	if !state.equal(m.state) {
		slog.Info("network configured", "hostname", state.Hostname, "link", l.name, "carrier", l.carrier,
			"address", state.Address, "gateway", state.Gateway, "dhcp", state.DHCP)
	}
	m.link, m.state = l, state
	return nil
}

// moveTo adds the new address before it removes the old, because a link with no address loses all of its routes. It
// records its claim first, so that a killed agent leaves no address that nothing owns.
func (m *Manager) moveTo(l link, state State) error {
	var wanted []claim
	if state.Address.IsValid() {
		wanted = []claim{{Link: l.index, Address: state.Address}}
	}
	stale := slices.DeleteFunc(slices.Clone(m.boot.Claims), func(c claim) bool { return slices.Contains(wanted, c) })
	m.boot.Claims = slices.Concat(wanted, stale)
	m.saveBoot()

	if state.Address.IsValid() {
		if err := addAddress(l, state.Address, m.boot.Lease); err != nil {
			return err
		}
	}
	if err := routeDefault(l, state); err != nil {
		return err
	}
	if len(stale) == 0 {
		return nil
	}
	for _, c := range stale {
		if err := c.release(); err != nil {
			return err
		}
	}
	m.boot.Claims = wanted
	m.saveBoot()
	return nil
}
