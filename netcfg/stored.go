//go:build linux

package netcfg

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"

	"monok8s.io/monok8s/internal/durable"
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

var errDamaged = errors.New("is damaged")

// load reads a record. It leaves into unchanged if the file is missing.
func load[T memory | bootRecord | ports | extrasRecord](path string, into *T) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var head struct{ Format int }
	if json.Unmarshal(data, &head) != nil || head.Format < 1 {
		return fmt.Errorf("%s %w", path, errDamaged)
	}
	if head.Format > format {
		return fmt.Errorf("%s has format %d, and this release reads %d", path, head.Format, format)
	}
	var value T
	if err := json.Unmarshal(data, &value); err != nil {
		return fmt.Errorf("%s %w: %w", path, errDamaged, err)
	}
	*into = value
	return nil
}

func save[T memory | bootRecord | ports | extrasRecord](path string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(path, append(data, '\n'), 0o644)
}

// recall reads both records. It only logs errors, because they must not keep the network down.
func (m *Manager) recall() {
	var kept memory
	if m.StateDir != "" {
		if err := load(filepath.Join(m.StateDir, memoryFile), &kept); err != nil {
			slog.Warn("the remembered hostname and link can't be read", "cause", err)
		}
	}
	if err := load(bootFile, &m.boot); err != nil {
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
	if err := save(bootFile, m.boot); err != nil {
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
	err := load(path, &kept)
	if errors.Is(err, errDamaged) || err == nil && kept != m.boot.Memory {
		err = save(path, m.boot.Memory)
	}
	if err != nil {
		slog.Warn("the hostname and link aren't remembered for the next boot", "cause", err)
	}
}
