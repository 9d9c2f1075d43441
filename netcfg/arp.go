//go:build linux

package netcfg

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"
)

const (
	arpTries    = 5
	arpInterval = time.Second
)

// An ARP packet for Ethernet and IPv4 starts with one of these. The sender's
// MAC and address follow, and then the target's.
var (
	arpRequest = []byte{0, 1, 8, 0, 6, 4, 0, 1}
	arpReply   = []byte{0, 1, 8, 0, 6, 4, 0, 2}
)

var broadcast = &packet.Addr{HardwareAddr: bytes.Repeat([]byte{0xff}, 6)}

// GatewayAnswers reports whether the gateway answers now, whatever the kernel has cached. It uses ARP, because a
// gateway may drop pings. It is false if there is no gateway.
func GatewayAnswers(ctx context.Context, s State) bool {
	if !s.Gateway.Is4() || !s.Address.Addr().Is4() {
		return false
	}
	mac, err := whoHas(ctx, s.Iface, s.Gateway, s.Address.Addr(), arpTries)
	if err != nil && ctx.Err() == nil {
		slog.Warn("the gateway can't be asked", "link", s.Iface, "cause", err)
	}
	return mac != nil
}

// Rival returns the MAC of another host that has the node's address, or nil.
func Rival(ctx context.Context, s State) (net.HardwareAddr, error) {
	// Send from 0.0.0.0, or the request would replace the other host in its neighbours' ARP caches.
	return whoHas(ctx, s.Iface, s.Address.Addr(), netip.IPv4Unspecified(), 2)
}

// whoHas returns the MAC that answers an ARP request for target, or nil. It ignores this machine's own ports.
func whoHas(ctx context.Context, name string, target, from netip.Addr, tries int) (net.HardwareAddr, error) {
	iface, err := net.InterfaceByName(name)
	if err != nil {
		return nil, err
	}
	own, err := listLinks()
	if err != nil {
		return nil, err
	}
	conn, err := packet.Listen(iface, packet.Datagram, unix.ETH_P_ARP, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	request := slices.Concat(arpRequest, iface.HardwareAddr, from.AsSlice(), make([]byte, 6), target.AsSlice())
	reply := make([]byte, 128)
	for range tries {
		if _, err := conn.WriteTo(request, broadcast); err != nil {
			return nil, err
		}
		if err := conn.SetReadDeadline(time.Now().Add(arpInterval)); err != nil {
			return nil, err
		}
		for {
			n, _, err := conn.ReadFrom(reply)
			if err != nil {
				break
			}
			if body, ok := bytes.CutPrefix(reply[:n], arpReply); ok && len(body) >= 10 &&
				bytes.Equal(body[6:10], target.AsSlice()) {
				if mac := net.HardwareAddr(body[:6]); !slices.ContainsFunc(own, func(l link) bool {
					return l.mac == mac.String()
				}) {
					return mac, nil
				}
			}
		}
	}
	return nil, nil
}
