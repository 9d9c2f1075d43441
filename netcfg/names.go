//go:build linux

package netcfg

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/durable"
)

const (
	maxHostname = 64 // the kernel's limit
	maxLabel    = 63
	maxDomain   = 253
	hostsMark   = "# monok8s"
)

var (
	domainPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]{0,62}(\.[A-Za-z0-9_][A-Za-z0-9_-]{0,62})*\.?$`)
	notInLabel    = regexp.MustCompile(`[^a-z0-9]+`)
)

func isDomain(name string) bool {
	return len(name) <= maxDomain && domainPattern.MatchString(name)
}

// sanitiseHostname turns the name from a DHCP server into one DNS label. It returns "" if the name wouldn't
// distinguish one node from another.
func sanitiseHostname(name string) string {
	if _, err := netip.ParseAddr(name); err == nil {
		return ""
	}
	name, _, _ = strings.Cut(strings.ToLower(name), ".")
	name = strings.TrimLeft(notInLabel.ReplaceAllString(name, "-"), "-")
	name = strings.TrimRight(name[:min(len(name), maxLabel)], "-")
	if name == "localhost" {
		return ""
	}
	return name
}

// hostnameOfMAC derives a hostname from the last three bytes of a MAC, which aren't the vendor's prefix.
func hostnameOfMAC(mac string) string {
	digits := strings.ReplaceAll(mac, ":", "")
	return strings.TrimSuffix("monok8s-"+digits[max(0, len(digits)-6):], "-")
}

// writeNames sets the hostname, and writes hostname, hosts and resolv.conf in etc.
func writeNames(etc string, s State) error {
	if now, err := os.Hostname(); err != nil || now != s.Hostname {
		if err := unix.Sethostname([]byte(s.Hostname)); err != nil {
			return fmt.Errorf("setting the hostname to %s: %w", s.Hostname, err)
		}
	}
	hosts := filepath.Join(etc, "hosts")
	old, err := os.ReadFile(hosts)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(
		durable.WriteFile(filepath.Join(etc, "hostname"), []byte(s.Hostname+"\n"), 0o644),
		durable.WriteFile(hosts, []byte(editHosts(string(old), s)), 0o644),
		WriteResolvConf(filepath.Join(etc, "resolv.conf"), s.Nameservers, s.SearchDomains),
	)
}

// editHosts replaces this package's lines in a hosts file. They go first, so that they override a base's line for the
// same name.
func editHosts(old string, s State) string {
	var ours, others strings.Builder
	hasLocalhost := false
	for line := range strings.Lines(old) {
		if line = strings.TrimSuffix(line, "\n"); strings.HasSuffix(line, hostsMark) {
			continue
		}
		fmt.Fprintln(&others, line)
		entry, _, _ := strings.Cut(line, "#")
		if words := strings.Fields(entry); slices.Contains(words, "localhost") && words[0] == "127.0.0.1" {
			hasLocalhost = true
		}
	}
	if !hasLocalhost {
		fmt.Fprintf(&ours, "127.0.0.1 localhost %s\n::1 localhost %[1]s\n", hostsMark)
	}
	if s.Address.IsValid() {
		fmt.Fprintln(&ours, s.Address.Addr(), s.Hostname, hostsMark)
	}
	return ours.String() + others.String()
}

// WriteResolvConf replaces the resolver's configuration at path.
func WriteResolvConf(path string, nameservers []netip.Addr, search []string) error {
	if err := checkResolver(nameservers, search); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	text := []byte("# Written by monok8s. Changes are overwritten.\n")
	for _, server := range nameservers {
		text = fmt.Appendln(text, "nameserver", server)
	}
	if len(search) > 0 {
		text = fmt.Appendln(text, "search", strings.Join(search, " "))
	}
	return durable.WriteFile(path, text, 0o644)
}

func checkResolver(nameservers []netip.Addr, search []string) error {
	var errs []error
	for _, server := range nameservers {
		if !server.IsValid() || server.Zone() != "" {
			errs = append(errs, fmt.Errorf("the nameserver %q is not a plain IP address", server))
		}
	}
	for _, domain := range search {
		if !isDomain(domain) {
			errs = append(errs, fmt.Errorf("the search domain %q is not a domain name", domain))
		}
	}
	return errors.Join(errs...)
}
