//go:build linux

// Package netcfg owns a node's network: the management link with its address, lease and default route, further links
// and routes, the hostname and DNS, the firewall, and the bridge network of its pods. It never touches a link,
// address, route or firewall rule that it didn't create.
package netcfg

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// Settings is what the user asked for. The zero value uses DHCP on the first physical link with a carrier. Each field
// that is set overrides DHCP's value.
type Settings struct {
	Hostname      string
	Iface, MAC    string // at most one
	VLAN          int
	Address       netip.Prefix // zero: DHCP
	Gateway       netip.Addr
	Nameservers   []netip.Addr
	SearchDomains []string
	// Taken has the names and MACs of ports that have another use.
	Taken []string
}

// State is the network configuration in force.
type State struct {
	Hostname      string       `json:"hostname"`
	Iface         string       `json:"iface"`
	MAC           string       `json:"mac"`
	Address       netip.Prefix `json:"address,omitzero"` // zero between a lost lease and the next
	Gateway       netip.Addr   `json:"gateway,omitzero"`
	Nameservers   []netip.Addr `json:"nameservers,omitempty"`
	SearchDomains []string     `json:"searchDomains,omitempty"`
	TimeServers   []netip.Addr `json:"timeServers,omitempty"` // of the lease
	Routes        []Route      `json:"routes,omitempty"`      // of the lease
	MTU           int          `json:"mtu,omitempty"`         // of the lease; it takes Extras to apply it
	DHCP          bool         `json:"dhcp"`
	NoCarrier     bool         `json:"noCarrier,omitempty"`
	// Problem is why a part of the lease is not in force.
	Problem string `json:"problem,omitempty"`
}

func (s State) equal(o State) bool {
	return s.Hostname == o.Hostname && s.Iface == o.Iface && s.MAC == o.MAC &&
		s.Address == o.Address && s.Gateway == o.Gateway && s.DHCP == o.DHCP && s.NoCarrier == o.NoCarrier &&
		slices.Equal(s.Nameservers, o.Nameservers) && slices.Equal(s.SearchDomains, o.SearchDomains) &&
		slices.Equal(s.TimeServers, o.TimeServers) && slices.Equal(s.Routes, o.Routes) && s.MTU == o.MTU && s.Problem == o.Problem
}

func (s Settings) dhcp() bool { return s.Address == netip.Prefix{} }

func (s Settings) check() error {
	var errs []error
	if s.Hostname != "" && (!isDomain(s.Hostname) || len(s.Hostname) > maxHostname) {
		errs = append(errs, fmt.Errorf("the hostname %q must be at most %d letters, digits, hyphens and dots",
			s.Hostname, maxHostname))
	}
	if !s.dhcp() && !isHostAddress(s.Address) {
		errs = append(errs, fmt.Errorf("%q is not an IPv4 address that a host can have", s.Address))
	}
	if s.Gateway.IsValid() && !isGateway(s.Gateway, s.Address) {
		errs = append(errs, fmt.Errorf("the gateway %q is not the IPv4 address of another host", s.Gateway))
	}
	return errors.Join(append(errs, checkResolver(s.Nameservers, s.SearchDomains))...)
}

// over returns the state of a lease, which may be nil, overridden by the settings.
func (s Settings) over(l *lease) State {
	state := State{Address: s.Address, DHCP: s.dhcp()}
	if l != nil {
		state.Address, state.Gateway, state.Routes, state.MTU = l.Address, l.Gateway, l.Routes, l.MTU
		state.Nameservers, state.SearchDomains, state.TimeServers = l.Nameservers, l.SearchDomains, l.TimeServers
	}
	if s.Gateway.IsValid() && state.Address.IsValid() {
		state.Gateway = s.Gateway
	}
	return s.resolverOver(state)
}

func (s Settings) resolverOver(state State) State {
	if len(s.Nameservers) > 0 {
		state.Nameservers = s.Nameservers
	}
	if len(s.SearchDomains) > 0 {
		state.SearchDomains = s.SearchDomains
	}
	return state
}
