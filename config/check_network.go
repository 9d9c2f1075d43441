package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/cri/logins"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/netcfg/allow"
)

// IPv6 needs packets of minMTU.
const maxVLAN, minMTU, maxMTU = 4094, 1280, 65535

var macAddress = regexp.MustCompile(`^[[:xdigit:]]{2}([:-][[:xdigit:]]{2}){5}$`)

func checkMAC(text string) error {
	if _, err := net.ParseMAC(text); err != nil || !macAddress.MatchString(text) {
		return fmt.Errorf("%s is not a MAC address; write one like 02:00:5e:10:00:01", quote(text))
	}
	return nil
}

func checkPort(text string) error {
	_, err := parseNumber(text, 1, 65535)
	if err != nil {
		return fmt.Errorf("the port %w", err)
	}
	return nil
}

// checkServer accepts loopback, because one of the user's services may be the server.
func checkServer(text string) error {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host = text
	} else if err := checkPort(port); err != nil {
		return err
	}
	return checkAltName(strings.ToLower(strings.Replace(host, "*", "?", 1)))
}

// takenPorts are the ports of Kubernetes and of the seed registry.
var takenPorts = strings.Fields("2379 2380 2381 6443 10248 10249 10250 10256 10257 10259 10290")

func checkListenAddress(text string) error {
	host, port, err := net.SplitHostPort(text)
	if _, notAddress := netip.ParseAddr(host); err != nil || host != "" && notAddress != nil {
		return fmt.Errorf(`%s must be a port after a colon, with an address before that if you like; try ":10280"`,
			quote(text))
	}
	if slices.Contains(takenPorts, port) {
		return fmt.Errorf("the node itself uses port %s; choose another", port)
	}
	return checkPort(port)
}

func checkAllowed(text string) error {
	if _, err := allow.Parse(text); err != nil {
		return fmt.Errorf("%s %w", quote(text), err)
	}
	return nil
}

// checkProxy never quotes the value, because the URL may contain a password.
func checkProxy(text string) error {
	u, err := url.Parse(text)
	if err != nil || !slices.Contains([]string{"http", "https", "socks5"}, u.Scheme) ||
		checkServer(strings.Trim(u.Hostname(), "[]")) != nil ||
		strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return errors.New("must be a URL like http://proxy.example.com:3128; " +
			"write a password's special characters as in a URL, such as %40 for @")
	}
	return nil
}

func checkNoProxy(text string) error {
	if strings.Contains(text, "/") {
		return checkAnySubnet(text)
	}
	return checkServer(strings.TrimPrefix(strings.TrimPrefix(text, "*"), "."))
}

func checkCA(text string) error {
	_, err := outbound.ParseCA(text)
	return err
}

func checkMirror(registry, mirror string) error {
	if err := checkServer(registry); err != nil || strings.ToLower(registry) != registry {
		return fmt.Errorf("%s is not a registry's name; write one like registry.example.com", quote(registry))
	}
	u, err := url.Parse(mirror)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || checkServer(u.Host) != nil || u.User != nil ||
		u.RawQuery+u.Fragment != "" ||
		u.Path != "" && u.Path != "/" && !socketPath.MatchString(strings.TrimSuffix(u.Path, "/")) {
		return fmt.Errorf("the mirror of %s must be a URL like https://mirror.example.com, with no password or query",
			quote(registry))
	}
	return nil
}

func checkRegistryAuth(text string) error {
	_, err := logins.Parse(text)
	return errors.Join(checkText(text), err)
}

func (l *loader) checkNetwork() {
	spec, network := l.config.Spec, l.config.Spec.Network
	if network.ManagementIface != "" && network.ManagementMAC != "" {
		l.problems.add(l.origins[pathMAC], fmt.Errorf("%s picks the link too; keep one", l.describe(pathIface)))
	}
	if len(network.FirewallAllow) > 0 && !network.Firewall {
		l.warnings.add(l.origins[pathAllow], errors.New("the firewall is off, so everything gets in; set firewall to true"))
	}
	_, remote, _ := net.SplitHostPort(spec.RemoteControlAddress)
	if _, metrics, err := net.SplitHostPort(spec.MetricsAddress); err == nil && metrics == remote {
		l.problems.add(l.origins[pathMetrics],
			fmt.Errorf("%s has port %s too; choose another", l.describe(pathRemote), remote))
	}
	for _, link := range network.Links {
		for _, address := range link.Addresses {
			if slices.ContainsFunc([]string{spec.PodSubnet, spec.ServiceSubnet, spec.PodSubnetIPv6, spec.ServiceSubnetIPv6},
				func(subnet string) bool {
					return rangeOf(subnet).Overlaps(rangeOf(address))
				}) {
				l.problems.add(l.origins["spec.network.links"],
					fmt.Errorf("%q overlaps the subnet of pods or of services; give each a range of its own", address))
			}
		}
	}
}
