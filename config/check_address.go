package config

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var (
	leadingZeros = regexp.MustCompile(`\b0+(\d)`)
	dottedDigits = regexp.MustCompile(`^[\d.]+$`)
)

func parseIPv4(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err == nil && addr.Is4() {
		return addr, nil
	}
	if err == nil {
		return netip.Addr{}, fmt.Errorf("%s is IPv6, and this field takes only IPv4", quote(text))
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return netip.Addr{}, fmt.Errorf("%s must not have a prefix length; try %q", quote(text), prefix.Addr())
	}
	if addr, err := netip.ParseAddr(leadingZeros.ReplaceAllString(text, "$1")); err == nil {
		return netip.Addr{}, fmt.Errorf("%s has leading zeros, which some programs read as octal; try %q", quote(text), addr)
	}
	return netip.Addr{}, fmt.Errorf("%s is not an IPv4 address; write one like 192.0.2.1", quote(text))
}

// parsePrefix parses an IPv4 prefix. If text has no length, its error suggests usualBits.
func parsePrefix(text string, usualBits int) (netip.Prefix, error) {
	address, length, hasLength := strings.Cut(text, "/")
	addr, err := parseIPv4(address)
	if err != nil {
		return netip.Prefix{}, err
	}
	if !hasLength {
		return netip.Prefix{}, fmt.Errorf("%s has no prefix length; try %q", quote(text), netip.PrefixFrom(addr, usualBits))
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix, nil
	}
	if ones, bits := net.IPMask(net.ParseIP(length).To4()).Size(); bits > 0 {
		return netip.Prefix{}, fmt.Errorf("%s has a netmask in place of a prefix length; try %q",
			quote(text), netip.PrefixFrom(addr, ones))
	}
	return netip.Prefix{}, fmt.Errorf("%s needs a prefix length from 0 to 32; try %q", quote(text),
		netip.PrefixFrom(addr, usualBits))
}

func checkAddress(text string) error {
	addr, err := parseIPv4(text)
	if err == nil && !isUnicast(addr) {
		return fmt.Errorf("%q is a loopback, multicast or reserved address; use one that other hosts can reach", text)
	}
	return err
}

func isUnicast(addr netip.Addr) bool {
	first := addr.As4()[0]
	return first != 0 && first != 127 && first < 224
}

// isEdge reports whether addr is the subnet's network or broadcast address. A /31 and a /32 have neither.
func isEdge(addr netip.Addr, subnet netip.Prefix) bool {
	return subnet.Bits() < 31 && (addr == subnet.Masked().Addr() || !subnet.Contains(addr.Next()))
}

func checkHostPrefix(text string) error {
	if strings.EqualFold(text, "dhcp") {
		return fmt.Errorf("%q is not an address; leave the setting out for DHCP", text)
	}
	prefix, err := parsePrefix(text, 24)
	switch {
	case err != nil:
		return err
	case prefix.Bits() == 0:
		return fmt.Errorf("%q puts every address on the link; try %q", text, netip.PrefixFrom(prefix.Addr(), 24))
	case isEdge(prefix.Addr(), prefix):
		return fmt.Errorf("%q is its subnet's first or last address, which no host can have; give the node's own, such as %q",
			text, netip.PrefixFrom(prefix.Masked().Addr().Next().Next(), prefix.Bits()))
	}
	return checkAddress(prefix.Addr().String())
}

func checkMasked(prefix netip.Prefix) error {
	if prefix != prefix.Masked() {
		return fmt.Errorf("%q is not the start of its subnet; try %q", prefix, prefix.Masked())
	}
	return nil
}

// subnetOf returns the check for a range from which Kubernetes allocates addresses.
func subnetOf(minBits, maxBits int) func(string) error {
	return func(text string) error {
		prefix, err := parsePrefix(text, 16)
		switch {
		case err != nil:
			return err
		case prefix.Bits() < minBits || prefix.Bits() > maxBits:
			return fmt.Errorf("%q needs a prefix length from /%d to /%d; try %q", text, minBits, maxBits,
				netip.PrefixFrom(prefix.Addr(), min(max(prefix.Bits(), minBits), maxBits)).Masked())
		case !isUnicast(prefix.Addr()):
			return fmt.Errorf("%q is a loopback, multicast or reserved range; use a private one, such as part of 10.0.0.0/8",
				text)
		}
		return checkMasked(prefix)
	}
}

// primaryAddress is kube-proxy's word for the node's own address.
const primaryAddress = "primary"

func checkNodePortRange(text string) error {
	if text == primaryAddress {
		return nil
	}
	return checkAnySubnet(text)
}

func checkEndpoint(text string) error {
	if _, rest, isURL := strings.Cut(text, "://"); isURL {
		// Quote only the host, because a URL may contain a password.
		host, _, _ := strings.Cut(rest[strings.LastIndexByte(rest, '@')+1:], "/")
		return fmt.Errorf("must be host or host:port, not a URL; try %s", quote(host))
	}
	if strings.Count(text, ":") > 1 {
		return fmt.Errorf("%s must be host or host:port, with a name or an IPv4 address", quote(text))
	}
	host, port, hasPort := strings.Cut(text, ":")
	if number, err := strconv.ParseUint(port, 10, 16); hasPort && (err != nil || number == 0 || port[0] == '0') {
		return fmt.Errorf("%s needs a port from 1 to 65535; try %s", quote(text), quote(host+":6443"))
	}
	if address, _, _ := strings.Cut(host, "/"); dottedDigits.MatchString(address) {
		return checkAddress(host)
	}
	return checkDomain(host)
}

func checkAltName(text string) error {
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return nil
	}
	if address, _, _ := strings.Cut(text, "/"); dottedDigits.MatchString(address) {
		_, err := parseIPv4(text)
		return err
	}
	return checkDomain(strings.TrimPrefix(text, "*."))
}
