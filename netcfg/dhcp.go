//go:build linux

package netcfg

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/uptime"
)

// dhcpTimeout limits one exchange, in which a message is sent after 0, 1, 3, 7 and 15 seconds.
const dhcpTimeout = 20 * time.Second

var errRefused = errors.New("refused")

// dhcpClient runs single DHCP exchanges on one link. Each has its own socket, so that no port is open in between.
type dhcpClient struct {
	link     link
	hostname string // told to the server, if known
}

// acquire gets a new lease, for the preferred address if the server agrees.
func (c dhcpClient) acquire(ctx context.Context, preferred netip.Addr) (*lease, error) {
	ctx, cancel := context.WithTimeout(ctx, dhcpTimeout)
	defer cancel()
	client, err := c.open(nclient4.NewRawUDPConn(c.link.name, nclient4.ClientPort))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	discover, err := c.message(client, dhcpv4.MessageTypeDiscover)
	if err != nil {
		return nil, err
	}
	if preferred.IsValid() {
		discover.UpdateOption(dhcpv4.OptRequestedIPAddress(preferred.AsSlice()))
	}
	offer, err := c.ask(ctx, client, nclient4.DefaultServers, discover, nclient4.IsMessageType(dhcpv4.MessageTypeOffer))
	if err != nil {
		return nil, err
	}

	request, err := c.message(client, dhcpv4.MessageTypeRequest)
	if err != nil {
		return nil, err
	}
	request.TransactionID = discover.TransactionID
	request.UpdateOption(dhcpv4.OptRequestedIPAddress(offer.Address.Addr().AsSlice()))
	request.UpdateOption(dhcpv4.OptServerIdentifier(offer.Server.AsSlice()))
	granted, err := c.ask(ctx, client, nclient4.DefaultServers, request,
		nclient4.IsAll(isAckOrNak, nclient4.IsCorrectServer(offer.Server.AsSlice())))
	if err != nil {
		return nil, fmt.Errorf("after %s offered %s: %w", offer.Server, offer.Address, err)
	}
	return granted, nil
}

// extend renews a lease with its own server or, to rebind, with any server. The library's Renew does neither: it
// broadcasts, but accepts only the old server's answer.
func (c dhcpClient) extend(ctx context.Context, old *lease, rebind bool) (*lease, error) {
	ctx, cancel := context.WithTimeout(ctx, dhcpTimeout)
	defer cancel()
	client, err := c.open(c.listen(ctx))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	request, err := c.message(client, dhcpv4.MessageTypeRequest)
	if err != nil {
		return nil, err
	}
	request.ClientIPAddr = old.Address.Addr().AsSlice()
	server := &net.UDPAddr{IP: old.Server.AsSlice(), Port: nclient4.ServerPort}
	if rebind {
		server = nclient4.DefaultServers
	}
	return c.ask(ctx, client, server, request, isAckOrNak)
}

var isAckOrNak = nclient4.IsMessageType(dhcpv4.MessageTypeAck, dhcpv4.MessageTypeNak)

// listen binds to the link and not to the address, because a NAK is broadcast.
func (c dhcpClient) listen(ctx context.Context) (net.PacketConn, error) {
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		var optErr error
		err := socket.Control(func(fd uintptr) {
			optErr = errors.Join(
				unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
				unix.BindToDevice(int(fd), c.link.name),
			)
		})
		return errors.Join(err, optErr)
	}}
	return config.ListenPacket(ctx, "udp4", fmt.Sprintf(":%d", nclient4.ClientPort))
}

func (c dhcpClient) open(conn net.PacketConn, err error) (*nclient4.Client, error) {
	if err != nil {
		return nil, fmt.Errorf("starting DHCP on %s: %w", c.link.name, err)
	}
	mac, err := net.ParseMAC(c.link.mac)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s has no MAC, so it needs a static address", c.link.name), conn.Close())
	}
	const untilContextEnds = -1
	return nclient4.NewWithConn(conn, mac, nclient4.WithTimeout(time.Second), nclient4.WithRetry(untilContextEnds))
}

func (c dhcpClient) message(client *nclient4.Client, kind dhcpv4.MessageType) (*dhcpv4.DHCPv4, error) {
	message, err := dhcpv4.New(
		dhcpv4.WithHwAddr(client.InterfaceAddr()),
		dhcpv4.WithMessageType(kind),
		dhcpv4.WithOption(dhcpv4.OptMaxMessageSize(nclient4.MaxMessageSize)),
		dhcpv4.WithRequestedOptions(dhcpv4.OptionSubnetMask, dhcpv4.OptionRouter, dhcpv4.OptionDomainNameServer,
			dhcpv4.OptionHostName, dhcpv4.OptionDomainName, dhcpv4.OptionDNSDomainSearchList,
			dhcpv4.OptionNTPServers, dhcpv4.OptionRenewTimeValue, dhcpv4.OptionRebindingTimeValue,
			dhcpv4.OptionInterfaceMTU, dhcpv4.OptionClasslessStaticRoute),
	)
	if err != nil {
		return nil, fmt.Errorf("starting DHCP on %s: %w", c.link.name, err)
	}
	if c.hostname != "" {
		message.UpdateOption(dhcpv4.OptHostName(c.hostname))
	}
	return message, nil
}

// ask sends message until a usable answer or a NAK arrives. It keeps waiting after an unusable answer, because another
// server may send a better one.
func (c dhcpClient) ask(ctx context.Context, client *nclient4.Client, to *net.UDPAddr,
	message *dhcpv4.DHCPv4, expected nclient4.Matcher) (*lease, error) {
	var granted *lease
	var unusable error
	asked := uptime.Now()
	reply, err := client.SendAndRead(ctx, to, message, func(reply *dhcpv4.DHCPv4) bool {
		if !expected(reply) {
			return false
		}
		if reply.MessageType() == dhcpv4.MessageTypeNak {
			return true
		}
		granted, unusable = parseLease(reply, asked)
		return unusable == nil
	})
	switch {
	case err == nil && reply.MessageType() == dhcpv4.MessageTypeNak:
		err = fmt.Errorf("the DHCP server on %s %w the address", c.link.name, errRefused)
		if reply.Message() != "" {
			err = fmt.Errorf("%w: %q", err, reply.Message())
		}
		return nil, err
	case err == nil:
		return granted, nil
	case unusable != nil:
		return nil, fmt.Errorf("the DHCP answer on %s can't be used: %w", c.link.name, unusable)
	case ctx.Err() != nil:
		return nil, fmt.Errorf("no DHCP answer on %s (%s); check the DHCP server, or set a static address",
			c.link.name, c.link.mac)
	}
	return nil, fmt.Errorf("DHCP on %s: %w", c.link.name, err)
}
