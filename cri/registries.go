package cri

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"monok8s.io/monok8s/cri/logins"
	"monok8s.io/monok8s/cri/seed"
)

const userRegistries = "/etc/containers/registries.conf"

// registriesConf is a containers-registries.conf(5).
type registriesConf struct {
	Search            []string          `toml:"unqualified-search-registries"`
	CredentialHelpers []string          `toml:"credential-helpers,omitempty"`
	Aliases           map[string]string `toml:"aliases,omitempty"`
	Registries        []registry        `toml:"registry,omitempty"`
}

// registry says where the images whose names start with Prefix come from.
type registry struct {
	Prefix     string   `toml:"prefix"`
	Location   string   `toml:"location,omitempty"`
	Insecure   bool     `toml:"insecure,omitempty"`
	Blocked    bool     `toml:"blocked,omitempty"`
	DigestOnly bool     `toml:"mirror-by-digest-only,omitempty"`
	Mirrors    []mirror `toml:"mirror,omitempty"`
}

type mirror struct {
	Location string `toml:"location"`
	Insecure bool   `toml:"insecure,omitempty"`
	PullFrom string `toml:"pull-from-mirror,omitempty"`
}

// crioRegistries merges the user's files into one, with the seed registry as the first mirror of hosts. A drop-in
// wouldn't work: CRI-O uses only one entry per image, so it would ignore either the user's entry or the seed registry.
func crioRegistries(root string, hosts []string, mirrors map[string]string) ([]byte, error) {
	conf := registriesConf{Search: []string{logins.DefaultRegistry}, Aliases: map[string]string{}}
	byPrefix := map[string]registry{}
	main := filepath.Join(root, userRegistries)
	dropIns, err := filepath.Glob(main + ".d/*.conf")
	if err != nil {
		return nil, err
	}
	for _, path := range append([]string{main}, dropIns...) {
		// Decoding over conf gives CRI-O's rule: a later file's list replaces, and its aliases add.
		conf.Registries = nil
		keys, err := toml.DecodeFile(path, &conf)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if keys.IsDefined("registries") {
			return nil, fmt.Errorf("%s is in the old format, with [registries.*] tables; write [[registry]] tables", path)
		}
		for _, r := range conf.Registries {
			r.Prefix = strings.TrimRight(cmp.Or(r.Prefix, r.Location), "/")
			byPrefix[r.Prefix] = r
		}
	}
	for _, host := range slices.AppendSeq(slices.Clone(hosts), maps.Keys(mirrors)) {
		if _, ok := byPrefix[host]; !ok {
			byPrefix[host] = inherited(byPrefix, host)
		}
	}
	conf.Registries = nil
	for _, prefix := range slices.Sorted(maps.Keys(byPrefix)) {
		r := byPrefix[prefix]
		host, _, _ := strings.Cut(prefix, "/")
		if scheme, location, ok := strings.Cut(mirrors[host], "://"); ok {
			r = r.withFirstMirror(strings.TrimSuffix(location, "/"), scheme == "http")
		}
		if slices.Contains(hosts, host) {
			// The host becomes part of a repository's name, which can't contain a colon.
			r = r.withFirstMirror(seed.Address+"/"+strings.ReplaceAll(host, ":", "_"), true)
		}
		conf.Registries = append(conf.Registries, r)
	}
	return toml.Marshal(conf)
}

// inherited returns an entry for host with the settings of the most specific wildcard that matches it.
func inherited(byPrefix map[string]registry, host string) registry {
	var r registry
	hostname, _, _ := strings.Cut(host, ":")
	for prefix, wider := range byPrefix {
		if domain, ok := strings.CutPrefix(prefix, "*"); ok && strings.HasSuffix(hostname, domain) &&
			len(prefix) > len(r.Prefix) {
			r = wider
		}
	}
	r.Prefix, r.Location = host, cmp.Or(r.Location, host)
	return r
}

// withFirstMirror returns r with a mirror of its host ahead of its other mirrors.
func (r registry) withFirstMirror(location string, insecure bool) registry {
	host, _, _ := strings.Cut(r.Prefix, "/")
	mirrors := []mirror{{Location: location + r.Prefix[len(host):], Insecure: insecure}}
	for _, m := range r.Mirrors {
		if r.DigestOnly { // That must not apply to the new mirror.
			m.PullFrom = "digest-only"
		}
		mirrors = append(mirrors, m)
	}
	r.Mirrors, r.DigestOnly = mirrors, false
	return r
}
