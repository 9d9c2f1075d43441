//go:build linux

package netcfg

import (
	"cmp"
	"errors"
	"log/slog"
	"net/netip"
	"path/filepath"

	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/paths"
)

const (
	format     = 1
	memoryFile = "network.json"
	bootFile   = paths.Run + "/network-boot.json"
)

// memory is what a node saves from boot to boot. It holds nothing that a renewal changes, to reduce wear on the flash.
type memory struct {
	Format   int        `json:"format"`
	Hostname string     `json:"hostname,omitempty"` // chosen without a setting
	MAC      string     `json:"mac,omitempty"`      // of the link chosen without a setting
	Address  netip.Addr `json:"address,omitzero"`   // last leased, to ask for again
	// Guess is the MAC of a port on which nothing has answered yet. The node starts on it if no port has a carrier.
	Guess string `json:"guess,omitempty"`
}

// bootRecord is what an agent saves in RAM, so that after a restart it needs neither the DHCP server nor the data
// partition.
type bootRecord struct {
	Format int     `json:"format"`
	Memory memory  `json:"memory"`
	Lease  *lease  `json:"lease,omitempty"`
	Claims []claim `json:"claims,omitempty"`
	// VLAN is the one that the lease is from.
	VLAN int   `json:"vlan,omitempty"`
	Made vlans `json:"madeVLANs,omitempty"`
	// Unanswered counts the attempts in vain to get a lease, by the index of the port.
	Unanswered map[int]int `json:"unanswered,omitempty"`
}

// recall reads both records. It only logs errors, because they must not keep the network down.
func (m *Manager) recall() {
	var kept memory
	if m.StateDir != "" {
		if err := jsonfile.Read(filepath.Join(m.StateDir, memoryFile), format, &kept); err != nil {
			slog.Warn("the remembered hostname and link can't be read", "cause", err)
		}
	}
	if err := jsonfile.Read(bootFile, format, &m.boot); err != nil {
		slog.Warn("the last agent's network record can't be read", "cause", err)
	}
	now := m.boot.Memory
	m.boot.Format = format
	m.boot.Memory = memory{
		Format:   format,
		Hostname: cmp.Or(sanitiseHostname(kept.Hostname), now.Hostname),
		MAC:      cmp.Or(now.MAC, kept.MAC),
		Address:  cmp.Or(now.Address, kept.Address),
		Guess:    cmp.Or(now.Guess, kept.Guess),
	}
}

func (m *Manager) saveBoot() {
	if err := jsonfile.Write(bootFile, m.boot, 0o644); err != nil {
		slog.Warn("a restarted agent won't know the node's address and lease", "cause", err)
	}
}

// remember saves the memory if it has changed. It doesn't replace a file that can't be read now, or that a newer
// release wrote, because that file may hold the node's real name.
func (m *Manager) remember() {
	if m.StateDir == "" {
		return
	}
	path := filepath.Join(m.StateDir, memoryFile)
	kept := memory{Format: format}
	err := jsonfile.Read(path, format, &kept)
	if errors.Is(err, jsonfile.ErrDamaged) || err == nil && kept != m.boot.Memory {
		err = jsonfile.Write(path, m.boot.Memory, 0o644)
	}
	if err != nil {
		slog.Warn("the hostname and link aren't remembered for the next boot", "cause", err)
	}
}
