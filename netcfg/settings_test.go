//go:build linux

package netcfg

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSettingsAreChecked(t *testing.T) {
	for _, good := range []Settings{
		{}, static, {Hostname: "edge-1.example"}, {Gateway: addr("192.0.2.1")},
		{Address: prefix("192.0.2.0/31"), Gateway: addr("192.0.2.1")},
		{Address: prefix("192.0.2.1/31"), Gateway: addr("192.0.2.0")},
		{Address: prefix("192.0.2.255/32"), Gateway: addr("198.51.100.1")},
	} {
		assert.NoError(t, good.check(), "%+v", good)
	}
	for message, bad := range map[string]Settings{
		`hostname "a b"`:           {Hostname: "a b"},
		"at most 64":               {Hostname: strings.Repeat("a.", 32) + "a"},
		`"192.0.2.0/24" is not`:    {Address: prefix("192.0.2.0/24")},
		`"192.0.2.255/24" is not`:  {Address: prefix("192.0.2.255/24")},
		`"192.0.2.1/0" is not`:     {Address: prefix("192.0.2.1/0")},
		`"2001:db8::1/64" is not`:  {Address: prefix("2001:db8::1/64")},
		`gateway "224.0.0.1"`:      {Gateway: addr("224.0.0.1")},
		`gateway "192.0.2.10"`:     {Address: static.Address, Gateway: addr("192.0.2.10")},
		`gateway "192.0.2.255"`:    {Address: static.Address, Gateway: addr("192.0.2.255")},
		`nameserver "fe80::1%eth"`: {Nameservers: []netip.Addr{addr("fe80::1%eth")}},
		`search domain "a\nb"`:     {SearchDomains: []string{"a\nb"}},
	} {
		assert.ErrorContains(t, bad.check(), message)
	}
}

func TestEachSettingWinsOverTheLease(t *testing.T) {
	l := &lease{
		Address: prefix("192.0.2.50/24"), Gateway: addr("192.0.2.1"), Nameservers: []netip.Addr{addr("192.0.2.53")},
		SearchDomains: []string{"theirs"},
	}
	own := Settings{
		Gateway: addr("192.0.2.2"), Nameservers: []netip.Addr{addr("192.0.2.54")}, SearchDomains: []string{"ours"},
	}

	assert.Equal(t, State{
		DHCP: true, Address: l.Address, Gateway: l.Gateway, Nameservers: l.Nameservers, SearchDomains: l.SearchDomains,
	}, Settings{}.over(l))
	assert.Equal(t, State{
		DHCP: true, Address: l.Address, Gateway: own.Gateway, Nameservers: own.Nameservers, SearchDomains: own.SearchDomains,
	}, own.over(l))
	assert.Equal(t, State{DHCP: true, Nameservers: own.Nameservers, SearchDomains: own.SearchDomains},
		own.over(nil), "no gateway without an address")
}

func TestLinkChoice(t *testing.T) {
	links := []link{
		{name: "lo", carrier: true},
		{name: "cni0", mac: "c", carrier: true},
		{name: "eth0", mac: "a", physical: true},
		{name: "eth1", mac: "b", physical: true, carrier: true},
		{name: "eth2", mac: "d", physical: true, carrier: true},
	}
	for _, c := range []struct {
		linkSelector  linkSelector
		static        bool
		link, message string
	}{
		{link: "eth1"},
		{static: true, link: "eth1"},
		{linkSelector: linkSelector{mac: "d"}, link: "eth2"},
		{linkSelector: linkSelector{name: "cni0"}, link: "cni0"},
		{linkSelector: linkSelector{name: "eth0"}, static: true, link: "eth0"},
		{linkSelector: linkSelector{name: "eth0"}, message: "no carrier on eth0; check the cable"},
		{
			linkSelector: linkSelector{mac: "a", remembered: true},
			message:      "no carrier on eth0, the link that this node has used before",
		},
		{
			linkSelector: linkSelector{mac: "c"},
			message:      "no link has the MAC c; this machine has: eth0 (a), eth1 (b), eth2 (d), cni0",
		},
	} {
		chosen, err := c.linkSelector.choose(links, func(link) bool { return c.static })
		assert.Equal(t, c.link, chosen.name, "%+v", c)
		assert.Contains(t, fmt.Sprint(err), cmp.Or(c.message, "<nil>"))
	}
}

func TestManyPodsKeepAnErrorShort(t *testing.T) {
	var links []link
	for i := range 110 {
		links = append(links, link{name: fmt.Sprint("v", i)})
	}
	assert.Equal(t, "v0, v1, v2, v3, v4, v5, v6, v7, and 102 more", describe(links))
	assert.Equal(t, "none but lo", describe([]link{{name: "lo"}}))
}

func TestOfferedHostnameBecomesOneLabel(t *testing.T) {
	for offered, want := range map[string]string{
		"edge-1":                       "edge-1",
		"Shelf_3.office.example":       "shelf-3",
		"  --a\n\x1b[2Jb-- ":           "a-2jb",
		strings.Repeat("a", 62) + "-b": strings.Repeat("a", 62),
		"localhost.localdomain":        "",
		"192.0.2.50":                   "",
		"___":                          "",
	} {
		assert.Equal(t, want, sanitiseHostname(offered))
	}
}

func TestHostsFileKeepsOthersLines(t *testing.T) {
	s := State{Hostname: "edge-1", Address: static.Address}
	const ours = "192.0.2.10 edge-1 # monok8s\n"
	const loopback = "127.0.0.1 localhost # monok8s\n::1 localhost # monok8s\n"
	for old, want := range map[string]string{
		"":                                     loopback + ours,
		"127.0.0.1\tlocalhost\n192.0.2.9 nas":  ours + "127.0.0.1\tlocalhost\n192.0.2.9 nas\n",
		"# 127.0.0.1 localhost\n\n":            loopback + ours + "# 127.0.0.1 localhost\n\n",
		loopback + "192.0.2.5 old # monok8s\n": loopback + ours,
	} {
		assert.Equal(t, want, editHosts(old, s))
		assert.Equal(t, want, editHosts(want, s), "a second edit changes nothing")
	}
}

func TestBadResolverIsNotWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resolv.conf")
	assert.ErrorContains(t, WriteResolvConf(path, nil, []string{"a b"}), "not a domain name")
	assert.NoFileExists(t, path)
}
