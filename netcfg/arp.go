//go:build linux

package netcfg

import (
	"bytes"
	"context"
	"log/slog"
	"net"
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

var everyone = &packet.Addr{HardwareAddr: bytes.Repeat([]byte{0xff}, 6)}

// GatewayAnswers reports whether the gateway answers now, whatever the kernel
// has cached. It asks by ARP, because a gateway may drop pings. With no gateway
// it is false.
func GatewayAnswers(ctx context.Context, s State) bool {
	if !s.Gateway.Is4() || !s.Address.Addr().Is4() {
		return false
	}
	answered, err := askGateway(ctx, s)
	if err != nil && ctx.Err() == nil {
		slog.Warn("the gateway can't be asked", "link", s.Iface, "cause", err)
	}
	return answered
}

func askGateway(ctx context.Context, s State) (bool, error) {
	iface, err := net.InterfaceByName(s.Iface)
	if err != nil {
		return false, err
	}
	conn, err := packet.Listen(iface, packet.Datagram, unix.ETH_P_ARP, nil)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	gateway := s.Gateway.AsSlice()
	request := slices.Concat(arpRequest, iface.HardwareAddr, s.Address.Addr().AsSlice(), make([]byte, 6), gateway)
	reply := make([]byte, 128)
	for range arpTries {
		if _, err := conn.WriteTo(request, everyone); err != nil {
			return false, err
		}
		if err := conn.SetReadDeadline(time.Now().Add(arpInterval)); err != nil {
			return false, err
		}
		for {
			n, _, err := conn.ReadFrom(reply)
			if err != nil {
				break
			}
			if body, ok := bytes.CutPrefix(reply[:n], arpReply); ok && len(body) >= 10 && bytes.Equal(body[6:10], gateway) {
				return true, nil
			}
		}
	}
	return false, nil
}
