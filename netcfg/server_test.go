//go:build linux

package netcfg

import (
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// The kinds of message that a server can tell apart.
const (
	discovering = "discovering"
	selecting   = "selecting"
	renewing    = "renewing"
	rebinding   = "rebinding"
)

// policy is how a server answers. It refuses a request for any other address.
type policy struct {
	address string
	seconds uint32
	options []dhcpv4.Option
	ignore  []string
	refuse  bool
}

var (
	officeOptions = []dhcpv4.Option{
		dhcpv4.OptRouter(net.IP{192, 0, 2, 1}),
		dhcpv4.OptDNS(net.IP{192, 0, 2, 53}),
		dhcpv4.OptDomainName("office.example"),
		dhcpv4.OptHostName("Shelf_3.office.example"),
	}
	office = policy{address: "192.0.2.50", seconds: 3600, options: officeOptions}
	// hasty is office with a lease that is due for renewal after a second.
	hasty = office.with(func(p *policy) {
		p.options = append(slices.Clone(p.options), seconds(dhcpv4.OptionRenewTimeValue, 1))
	})
)

func (p policy) with(change func(*policy)) policy {
	change(&p)
	return p
}

func seconds(code dhcpv4.OptionCode, n uint32) dhcpv4.Option {
	return dhcpv4.OptGeneric(code, []byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)})
}

type heard struct {
	kind string
	*dhcpv4.DHCPv4
}

// server is a DHCP server on a peer.
type server struct {
	unicast *net.UDPConn

	mu     sync.Mutex
	policy policy
	log    []heard
}

var serverIP = net.IP{192, 0, 2, 1}

func (p peer) serveDHCP(rules policy) *server {
	listen := func(ip net.IP) (conn *net.UDPConn) {
		p.do(func() (err error) {
			conn, err = net.ListenUDP("udp4", &net.UDPAddr{IP: ip, Port: dhcpv4.ServerPort})
			return err
		})
		p.t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	s := &server{unicast: listen(serverIP), policy: rules}
	go s.serve(s.unicast)
	go s.serve(listen(net.IPv4bcast))
	return s
}

func (s *server) set(rules policy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.policy = rules
}

// heard returns the messages of those kinds so far.
func (s *server) heard(kinds ...string) []heard {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.log), func(h heard) bool { return !slices.Contains(kinds, h.kind) })
}

func (s *server) serve(conn *net.UDPConn) {
	for {
		buffer := make([]byte, 1500)
		n, err := conn.Read(buffer)
		if err != nil {
			return
		}
		request, err := dhcpv4.FromBytes(buffer[:n])
		if err != nil {
			continue
		}
		h := heard{rebinding, request}
		switch {
		case request.MessageType() == dhcpv4.MessageTypeDiscover:
			h.kind = discovering
		case request.ClientIPAddr.IsUnspecified():
			h.kind = selecting
		case conn == s.unicast:
			h.kind = renewing
		}
		s.mu.Lock()
		rules := s.policy
		s.log = append(s.log, h)
		s.mu.Unlock()
		if slices.Contains(rules.ignore, h.kind) {
			continue
		}
		reply, to := rules.answer(h)
		// A reply may be lost, as on any network.
		_, _ = s.unicast.WriteToUDP(reply.ToBytes(), &net.UDPAddr{IP: to, Port: dhcpv4.ClientPort})
	}
}

func (p policy) answer(h heard) (reply *dhcpv4.DHCPv4, to net.IP) {
	reply, _ = dhcpv4.NewReplyFromRequest(h.DHCPv4, dhcpv4.WithOption(dhcpv4.OptServerIdentifier(serverIP)))
	kind, to, wanted := dhcpv4.MessageTypeAck, h.ClientIPAddr, h.ClientIPAddr
	switch h.kind {
	case discovering:
		kind, to = dhcpv4.MessageTypeOffer, net.IPv4bcast
	case selecting:
		to, wanted = net.IPv4bcast, h.RequestedIPAddress()
	}
	if h.kind != discovering && (p.refuse || addrOf(wanted) != netip.MustParseAddr(p.address)) {
		reply.UpdateOption(dhcpv4.OptMessageType(dhcpv4.MessageTypeNak))
		reply.UpdateOption(dhcpv4.OptMessage("not yours"))
		return reply, net.IPv4bcast
	}
	reply.YourIPAddr = net.ParseIP(p.address)
	reply.UpdateOption(dhcpv4.OptMessageType(kind))
	reply.UpdateOption(dhcpv4.OptSubnetMask(net.CIDRMask(24, 32)))
	reply.UpdateOption(seconds(dhcpv4.OptionIPAddressLeaseTime, p.seconds))
	for _, option := range p.options {
		reply.UpdateOption(option)
	}
	return reply, to
}
