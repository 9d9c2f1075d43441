// Package discovery announces and finds the nodes that wait for a config, with DNS-SD over multicast DNS. Anyone on
// the network can forge an announcement, so it only says where to ask.
package discovery

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/pion/logging"
	"github.com/pion/mdns/v2"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

const (
	serviceType = "_monok8s._tcp"
	// textVersion is the version of the TXT record. A record may gain keys within a version.
	textVersion = "1"
)

// Description is what a waiting node says about itself.
type Description struct {
	// MAC is that of one of its links with a carrier.
	MAC     string `json:"mac"`
	Board   string `json:"board"`
	Version string `json:"version"`
	// Needs is what an owner must have: "code", or "key or code".
	Needs string `json:"needs"`
}

type textField struct {
	key   string
	value *string
}

func (d *Description) fields() []textField {
	return []textField{{"mac", &d.MAC}, {"board", &d.Board}, {"version", &d.Version}, {"needs", &d.Needs}}
}

func (d Description) text() []mdns.TXTEntry {
	entries := []mdns.TXTEntry{mdns.NewTXTString("txtvers", textVersion)}
	for _, field := range d.fields() {
		entries = append(entries, mdns.NewTXTString(field.key, *field.value))
	}
	return entries
}

var errNoLink = errors.New("no network link of this machine has a carrier and an address")

// multicastLinks returns the links on which multicast DNS can work now, and a text that changes when they do.
func multicastLinks() (links []net.Interface, state string, err error) {
	const needed = net.FlagUp | net.FlagRunning | net.FlagMulticast
	links, err = net.Interfaces()
	links = slices.DeleteFunc(links, func(link net.Interface) bool {
		if link.Flags&(needed|net.FlagLoopback|net.FlagPointToPoint) != needed {
			return true
		}
		addresses, _ := link.Addrs() // The link has just gone.
		state += fmt.Sprintln(link.Index, addresses)
		return len(addresses) == 0
	})
	return links, state, err
}

// open joins the multicast groups on the links. It needs only one of IPv4 and IPv6.
func open(links []net.Interface, options ...mdns.ServerOption) (*mdns.Conn, error) {
	if len(links) == 0 {
		return nil, errNoLink
	}
	var sockets []io.Closer
	listen := func(network, group string) (net.PacketConn, error) {
		socket, err := net.ListenPacket(network, group) // For a group's address, Go shares the port with other programs.
		if err == nil {
			sockets = append(sockets, socket)
		}
		return socket, err
	}
	var four *ipv4.PacketConn
	var six *ipv6.PacketConn
	socket, errFour := listen("udp4", mdns.DefaultAddressIPv4)
	if errFour == nil {
		four = ipv4.NewPacketConn(socket)
	}
	socket, errSix := listen("udp6", mdns.DefaultAddressIPv6)
	if errSix == nil {
		six = ipv6.NewPacketConn(socket)
	}
	// The library would log each malformed packet of a stranger.
	silent := &logging.DefaultLoggerFactory{Writer: io.Discard, DefaultLogLevel: logging.LogLevelDisabled}
	options = append(options, mdns.WithInterfaces(links...), mdns.WithLoggerFactory(silent))
	conn, err := mdns.NewServer(four, six, options...)
	if err != nil {
		for _, socket := range sockets {
			socket.Close()
		}
		return nil, fmt.Errorf("starting multicast DNS: %w", errors.Join(err, errFour, errSix))
	}
	return conn, nil
}

func openOnAllLinks() (*mdns.Conn, error) {
	links, _, err := multicastLinks()
	if err != nil {
		return nil, err
	}
	return open(links)
}
