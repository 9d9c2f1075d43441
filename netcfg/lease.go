//go:build linux

package netcfg

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

const (
	maxNameservers = 3 // resolvers ignore the rest, and the kubelet warns of them
	assumedLease   = time.Hour
	// longestLease limits an infinite lease to a lifetime that the kernel accepts.
	longestLease = 10 * 365 * 24 * time.Hour
	// smallestLeasedMTU is what IPv6 needs. Some servers offer 576 by mistake.
	smallestLeasedMTU = 1280
)

// lease is a validated DHCP answer. Its times are uptimes, because a board's clock may jump by decades after the
// network is up.
type lease struct {
	MAC           string        `json:"mac"`
	Server        netip.Addr    `json:"server"`
	Address       netip.Prefix  `json:"address"`
	Gateway       netip.Addr    `json:"gateway,omitzero"`
	Nameservers   []netip.Addr  `json:"nameservers,omitempty"`
	SearchDomains []string      `json:"searchDomains,omitempty"`
	TimeServers   []netip.Addr  `json:"timeServers,omitempty"`
	MTU           int           `json:"mtu,omitempty"`
	Routes        []Route       `json:"routes,omitempty"`
	Hostname      string        `json:"hostname,omitempty"`
	Renews        time.Duration `json:"renews"`  // T1
	Rebinds       time.Duration `json:"rebinds"` // T2
	Expires       time.Duration `json:"expires"`
}

// validOn reports whether there is an unexpired lease for that link.
func (l *lease) validOn(on link, now time.Duration) bool {
	return l != nil && l.MAC == on.mac && now < l.Expires
}

// nextAttempt returns when to try to extend the lease next: at T1, and then after half of the time that is left until
// T2 or the expiry, as in RFC 2131.
func (l *lease) nextAttempt(now time.Duration) time.Duration {
	if now < l.Renews {
		return l.Renews
	}
	end := l.phaseEnd(now)
	return min(now+max((end-now)/2, time.Minute), end)
}

// phaseEnd returns the end of the current phase: T2 while renewing, and the expiry while rebinding.
func (l *lease) phaseEnd(now time.Duration) time.Duration {
	if now < l.Rebinds {
		return l.Rebinds
	}
	return l.Expires
}

// parseLease reads an offer or an acknowledgement that was requested at the given uptime. It refuses one without a
// usable address, and drops any other invalid value.
func parseLease(reply *dhcpv4.DHCPv4, asked time.Duration) (*lease, error) {
	address, err := leasedAddress(reply)
	if err != nil {
		return nil, err
	}
	l := &lease{
		MAC:           reply.ClientHWAddr.String(),
		Server:        addrOf(reply.ServerIdentifier()),
		Address:       address,
		SearchDomains: leasedDomains(reply),
		Hostname:      sanitiseHostname(reply.HostName()),
	}
	if !isUnicast(l.Server) {
		return nil, errors.New("it doesn't name its server")
	}
	for _, ip := range reply.Router() {
		if a := addrOf(ip); isGateway(a, address) {
			l.Gateway = a
			break
		}
	}
	l.addRoutes(reply.ClasslessStaticRoute())
	if mtu, err := dhcpv4.GetUint16(dhcpv4.OptionInterfaceMTU, reply.Options); err == nil && mtu >= smallestLeasedMTU {
		l.MTU = int(mtu)
	}
	l.Nameservers, l.TimeServers = firstServers(reply.DNS()), firstServers(reply.NTPServers())

	length := min(reply.IPAddressLeaseTime(assumedLease), longestLease)
	if length <= 0 {
		return nil, errors.New("its lease time is zero")
	}
	t2 := reply.IPAddressRebindingTime(0)
	if t2 <= 0 || t2 >= length {
		t2 = length / 8 * 7
	}
	t1 := reply.IPAddressRenewalTime(0)
	if t1 <= 0 || t1 > t2 {
		t1 = min(length/2, t2)
	}
	l.Renews, l.Rebinds, l.Expires = asked+t1, asked+t2, asked+length
	return l, nil
}

// addRoutes takes the routes of option 121. A default route among them replaces the router option. RFC 3442 says to
// ignore that option in any case, but many servers list only their extra routes.
func (l *lease) addRoutes(offered []*dhcpv4.Route) {
	for _, given := range slices.Backward(offered) { // The first route to a subnet wins.
		route := Route{To: prefixOf(given.Dest).Masked(), Via: addrOf(given.Router)}
		switch isDefault := route.To.Bits() == 0; {
		case isDefault && isGateway(route.Via, l.Address):
			l.Gateway = route.Via
		case !isDefault && (route.Via.IsUnspecified() || isGateway(route.Via, l.Address)):
			l.Routes = slices.DeleteFunc(l.Routes, func(r Route) bool { return r.To == route.To })
			l.Routes = slices.Insert(l.Routes, 0, route)
		}
	}
}

func firstServers(ips []net.IP) (servers []netip.Addr) {
	for _, ip := range ips {
		if a := addrOf(ip); isUnicast(a) && len(servers) < maxNameservers && !slices.Contains(servers, a) {
			servers = append(servers, a)
		}
	}
	return servers
}

func leasedAddress(reply *dhcpv4.DHCPv4) (netip.Prefix, error) {
	mask := reply.SubnetMask()
	if mask == nil {
		mask = reply.YourIPAddr.DefaultMask()
	}
	bits, _ := mask.Size()
	address := netip.PrefixFrom(addrOf(reply.YourIPAddr), bits)
	if !isHostAddress(address) {
		return netip.Prefix{}, fmt.Errorf("%s with the mask %s is no host's address", reply.YourIPAddr, addrOf([]byte(mask)))
	}
	return address, nil
}

func leasedDomains(reply *dhcpv4.DHCPv4) (domains []string) {
	// Many servers put a list in the option that is meant for one name.
	given := strings.Fields(strings.TrimRight(reply.DomainName(), "\x00"))
	if search := reply.DomainSearch(); search != nil && len(search.Labels) > 0 {
		given = search.Labels
	}
	for _, domain := range given {
		if isDomain(domain) && !slices.Contains(domains, domain) {
			domains = append(domains, domain)
		}
	}
	return domains
}
