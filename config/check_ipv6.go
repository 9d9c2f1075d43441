package config

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

func isIPv6(text string) bool { return strings.Count(text, ":") > 1 }

// either returns a check that applies ipv4 or ipv6, depending on what the text looks like.
func either(ipv4, ipv6 func(string) error) func(string) error {
	return func(text string) error {
		if isIPv6(text) {
			return ipv6(text)
		}
		return ipv4(text)
	}
}

func parseIPv6(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil || !addr.Is6() || addr.Is4In6() || addr.Zone() != "" {
		return addr, fmt.Errorf("%s is not a plain IPv6 address; write one like 2001:db8::1", quote(text))
	}
	return addr, nil
}

func parsePrefix6(text string) (netip.Prefix, error) {
	address, _, _ := strings.Cut(text, "/")
	addr, err := parseIPv6(address)
	if err != nil {
		return netip.Prefix{}, err
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, fmt.Errorf("%s needs a prefix length from 0 to 128; try %q", quote(text), netip.PrefixFrom(addr, 64))
	}
	return prefix, nil
}

// checkAddress6 also accepts a link-local address, which routers often use.
func checkAddress6(text string) error {
	if addr, err := parseIPv6(text); err != nil || addr.IsLinkLocalUnicast() {
		return err
	}
	return checkRoutable6(text)
}

func checkRoutable6(text string) error {
	addr, err := parseIPv6(text)
	if err == nil && !addr.IsGlobalUnicast() {
		return fmt.Errorf("%q is a loopback, link-local or multicast address; use one that other hosts can reach", text)
	}
	return err
}

func checkHostPrefix6(text string) error {
	prefix, err := parsePrefix6(text)
	if err != nil {
		return err
	} else if prefix.Bits() == 0 || prefix.Bits() < 127 && prefix == prefix.Masked() {
		return fmt.Errorf("%q is a subnet; give the node's own address, such as %q", text,
			netip.PrefixFrom(prefix.Addr().Next().Next(), 64))
	}
	return checkRoutable6(prefix.Addr().String())
}

func subnet6Of(minBits, maxBits int) func(string) error {
	return func(text string) error {
		prefix, err := parsePrefix6(text)
		if err != nil {
			return err
		} else if prefix.Bits() < minBits || prefix.Bits() > maxBits {
			return fmt.Errorf("%q needs a prefix length from /%d to /%d", text, minBits, maxBits)
		} else if err := checkMasked(prefix); err != nil {
			return err
		}
		return checkRoutable6(prefix.Addr().String())
	}
}

func checkAnySubnet(text string) error {
	prefix, err := parsePrefix(text, 32)
	if isIPv6(text) {
		prefix, err = parsePrefix6(text)
	}
	if err != nil {
		return err
	}
	return checkMasked(prefix)
}

func (l *loader) checkDualStack() {
	spec := l.config.Spec
	if !l.known(pathPodSubnet6, pathServices6, pathCIDR6, pathGateway6) {
		return
	}
	pods, services, own := rangeOf(spec.PodSubnetIPv6), rangeOf(spec.ServiceSubnetIPv6), rangeOf(spec.Network.ManagementIPv6CIDR)
	switch at := l.origins[pathPodSubnet6]; {
	case pods.IsValid() && !services.IsValid():
		l.problems.add(at, errors.New("needs serviceSubnetIPv6 too, such as fd00:10:96::/112"))
	case services.IsValid() && !pods.IsValid():
		l.problems.add(l.origins[pathServices6], errors.New("needs podSubnetIPv6 too, such as fd00:10:244::/56"))
	case pods.IsValid() && !own.IsValid():
		l.problems.add(at, errors.New("a node of a dual-stack cluster needs a static IPv6 address; set managementIPv6CIDR"))
	case pods.Overlaps(services) || pods.Overlaps(own) || services.Overlaps(own):
		l.problems.add(at, errors.New("this, serviceSubnetIPv6 and managementIPv6CIDR overlap; give each a range of its own"))
	}
	if gateway := rangeOf(spec.Network.ManagementIPv6Gateway).Addr(); gateway.IsValid() &&
		!gateway.IsLinkLocalUnicast() && (!own.Contains(gateway) || gateway == own.Addr()) {
		l.problems.add(l.origins[pathGateway6],
			fmt.Errorf("%q must be link-local, or another host in the subnet of managementIPv6CIDR", gateway))
	}
}
