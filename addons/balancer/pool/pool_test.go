package pool

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAddressesAreHandedOutInOrder(t *testing.T) {
	p, err := Parse("192.0.2.254/31", "2001:db8::/126", "192.0.3.0 - 192.0.3.1", "198.51.100.0")
	require.NoError(t, err)
	var given []netip.Addr
	for _, ipv4 := range []bool{true, false} {
		for {
			next, found := p.FirstFree(ipv4, func(a netip.Addr) bool { return slices.Contains(given, a) })
			if !found {
				break
			}
			given = append(given, next)
		}
	}
	assert.Equal(t, "[192.0.2.254 192.0.3.1 198.51.100.0 2001:db8::1 2001:db8::2 2001:db8::3]", fmt.Sprint(given))
}

func FuzzParse(f *testing.F) {
	for entry, problem := range map[string]string{
		"": "is not like", "192.0.2.50-59": "is not like", "192.0.2.5/24": "is not like", "0.0.0.0/0": "loopback",
		"192.0.2.9-192.0.2.1": "lower to a higher", "192.0.2.1-2001:db8::1": "one family", "fe80::1": "link-local",
	} {
		_, err := Parse(entry)
		assert.ErrorContains(f, err, problem, entry)
		f.Add(entry)
	}
	f.Add("2001:db8::/32")
	f.Fuzz(func(t *testing.T, entry string) {
		if p, err := Parse(entry); err == nil {
			first, found := p.FirstFree(p.HasFamily(true), func(netip.Addr) bool { return false })
			assert.Equal(t, found, p.Contains(first))
		}
	})
}
