//go:build linux

package netcfg

import (
	"encoding/json"
	"math"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/rfc1035label"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ack is an answer with a /24 for 80 seconds. An option without data is left out.
func ack(t *testing.T, address string, options ...dhcpv4.Option) *dhcpv4.DHCPv4 {
	request := must(dhcpv4.NewDiscovery(net.HardwareAddr{2, 0, 0, 0, 0, 1}))(t)
	reply, _ := policy{address: address, seconds: 80, options: options}.answer(heard{discovering, request})
	for _, option := range options {
		if len(option.Value.ToBytes()) == 0 {
			reply.DeleteOption(option.Code)
		}
	}
	return must(dhcpv4.FromBytes(reply.ToBytes()))(t)
}

func without(code dhcpv4.OptionCode) dhcpv4.Option { return dhcpv4.OptGeneric(code, nil) }

func ips(texts ...string) (all []net.IP) {
	for _, text := range texts {
		all = append(all, net.ParseIP(text))
	}
	return all
}

func TestLeaseKeepsWhatMakesSense(t *testing.T) {
	const asked = time.Minute
	times := func(t1, t2, end time.Duration) func(*lease) {
		return func(l *lease) { l.Renews, l.Rebinds, l.Expires = asked+t1, asked+t2, asked+end }
	}
	same, s := func(*lease) {}, time.Second
	for name, c := range map[string]struct {
		option dhcpv4.Option
		want   func(*lease)
	}{
		"no mask":       {without(dhcpv4.OptionSubnetMask), same},
		"no lease time": {without(dhcpv4.OptionIPAddressLeaseTime), times(1800*s, 3150*s, 3600*s)},
		"infinite": {
			seconds(dhcpv4.OptionIPAddressLeaseTime, math.MaxUint32), times(longestLease/2, longestLease/8*7, longestLease),
		},
		"own T1":           {seconds(dhcpv4.OptionRenewTimeValue, 10), times(10*s, 70*s, 80*s)},
		"T1 after T2":      {seconds(dhcpv4.OptionRenewTimeValue, 75), same},
		"early T2":         {seconds(dhcpv4.OptionRebindingTimeValue, 20), times(20*s, 20*s, 80*s)},
		"T2 after the end": {seconds(dhcpv4.OptionRebindingTimeValue, 90), same},
		"unusable routers": {
			dhcpv4.OptRouter(ips("0.0.0.0", "192.0.2.50", "192.0.2.255", "192.0.2.0", "192.0.2.2", "192.0.2.3")...),
			func(l *lease) { l.Gateway = addr("192.0.2.2") },
		},
		"router in another subnet": {dhcpv4.OptRouter(ips("198.51.100.255")...), func(l *lease) {
			l.Gateway = addr("198.51.100.255")
		}},
		"odd and many nameservers": {
			dhcpv4.OptDNS(ips("127.0.0.1", "0.0.0.0", "192.0.2.1", "192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4")...),
			func(l *lease) { l.Nameservers = []netip.Addr{addr("192.0.2.1"), addr("192.0.2.2"), addr("192.0.2.3")} },
		},
		"list as the domain": {
			dhcpv4.OptDomainName("a.example b;c a.example d.example\x00"),
			func(l *lease) { l.SearchDomains = []string{"a.example", "d.example"} },
		},
		"search list": {
			dhcpv4.OptDomainSearch(&rfc1035label.Labels{Labels: []string{"a.example", "x\nnameserver y"}}),
			func(l *lease) { l.SearchDomains = []string{"a.example"} },
		},
	} {
		t.Run(name, func(t *testing.T) {
			want := lease{MAC: "02:00:00:00:00:01", Server: addr("192.0.2.1"), Address: prefix("192.0.2.50/24")}
			times(40*s, 70*s, 80*s)(&want)
			c.want(&want)
			assert.Equal(t, &want, must(parseLease(ack(t, "192.0.2.50", c.option), asked))(t))
		})
	}
}

func TestUnusableLeaseIsRefused(t *testing.T) {
	for message, reply := range map[string]*dhcpv4.DHCPv4{
		"0.0.0.0 with the mask":     ack(t, "0.0.0.0"),
		"127.0.0.1 with the mask":   ack(t, "127.0.0.1"),
		"192.0.2.255 with the mask": ack(t, "192.0.2.255"),
		"the mask 255.0.255.0":      ack(t, "192.0.2.50", dhcpv4.OptSubnetMask(net.IPMask{255, 0, 255, 0})),
		"doesn't name its server":   ack(t, "192.0.2.50", without(dhcpv4.OptionServerIdentifier)),
		"lease time is zero":        ack(t, "192.0.2.50", seconds(dhcpv4.OptionIPAddressLeaseTime, 0)),
	} {
		_, err := parseLease(reply, 0)
		assert.ErrorContains(t, err, message)
	}
}

func TestAttemptsComeCloserButNeverSkipAPhase(t *testing.T) {
	l := lease{Renews: 400 * time.Second, Rebinds: 700 * time.Second, Expires: 800 * time.Second}
	var attempts []int
	for now := time.Duration(0); now < l.Expires; {
		next := l.nextAttempt(now)
		require.Greater(t, next, now)
		now, attempts = next, append(attempts, int(next.Seconds()))
	}
	assert.Equal(t, []int{400, 550, 625, 685, 700, 760, 800}, attempts)
}

func TestLeaseHoldsForItsLinkUntilItEnds(t *testing.T) {
	l := &lease{MAC: "a", Expires: 10}
	assert.True(t, l.validOn(link{mac: "a"}, 9))
	assert.False(t, l.validOn(link{mac: "a"}, 10))
	assert.False(t, l.validOn(link{mac: "b"}, 9))
	assert.False(t, (*lease)(nil).validOn(link{}, 0))
}

func FuzzLease(f *testing.F) {
	request, err := dhcpv4.NewDiscovery(net.HardwareAddr{2, 0, 0, 0, 0, 1})
	require.NoError(f, err)
	for _, options := range [][]dhcpv4.Option{officeOptions, {
		mtuOption(1400), classless("0.0.0.0/0", "192.0.2.2", "10.50.0.0/16", "192.0.2.3", "198.51.100.0/24", "0.0.0.0"),
		dhcpv4.OptDomainSearch(&rfc1035label.Labels{Labels: []string{"a.example", "b.example"}}),
		dhcpv4.OptNTPServers(serverIP), seconds(dhcpv4.OptionRenewTimeValue, 10), seconds(dhcpv4.OptionRebindingTimeValue, 20),
	}} {
		reply, _ := policy{address: "192.0.2.50", seconds: 80, options: options}.answer(heard{discovering, request})
		f.Add(reply.ToBytes())
	}
	f.Fuzz(func(t *testing.T, datagram []byte) {
		reply, err := dhcpv4.FromBytes(datagram)
		if err != nil {
			return
		}
		l, err := parseLease(reply, 0)
		if err != nil {
			return
		}
		asSettings := Settings{
			Hostname: l.Hostname, Address: l.Address, Gateway: l.Gateway, Nameservers: l.Nameservers, SearchDomains: l.SearchDomains,
		}
		require.NoError(t, asSettings.check())
		require.IsNonDecreasing(t, []time.Duration{1, l.Renews, l.Rebinds, l.Expires, longestLease})
		require.LessOrEqual(t, max(len(l.Nameservers), len(l.TimeServers)), maxNameservers)
		require.True(t, l.MTU == 0 || l.MTU >= smallestLeasedMTU)
		routed := map[netip.Prefix]bool{}
		for _, route := range l.Routes {
			require.True(t, isSubnet(route.To) && route.To.Addr().Is4() && route.Via.Is4() && !routed[route.To], route)
			routed[route.To] = true
		}
		var stored lease
		require.NoError(t, json.Unmarshal(must(json.Marshal(l))(t), &stored))
		require.Equal(t, *l, stored)
	})
}
