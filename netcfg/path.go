//go:build linux

package netcfg

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

const (
	pingHeaders = 28 // IPv4 and ICMP
	pingRounds  = 3
	pingWait    = time.Second
)

// smallerMTUs are those of PPPoE, tunnels and mobile networks, largest first. A gateway that drops even the last of
// them is more likely to filter large pings.
var smallerMTUs = []int{1500, 1492, 1480, 1460, 1440, 1420, 1400, 1380, 1360, 1340, 1320, 1300, 1280}

// LargestPacket returns a size of packet that reaches the gateway, if packets of the link's MTU are lost on the way. It
// returns 0 if they arrive, if a router has told the kernel of the limit, or if the gateway answers no large ping at all.
func LargestPacket(ctx context.Context, s State) (size int, err error) {
	if !s.Gateway.Is4() || s.NoCarrier {
		return 0, nil
	}
	iface, err := net.InterfaceByName(s.Iface)
	if err != nil {
		return 0, err
	}
	p, err := openPinger(s.Gateway)
	if err != nil {
		return 0, fmt.Errorf("pinging the gateway: %w", err)
	}
	defer p.conn.Close()
	defer context.AfterFunc(ctx, func() { _ = p.conn.Close() })()

	sizes := []int{iface.MTU} // On a sound path, this is the only packet.
	for range 1 + pingRounds {
		if size = max(size, p.largestAnswered(sizes)); size == iface.MTU {
			return 0, nil
		}
		sizes = append(sizes[:1], slices.DeleteFunc(slices.Clone(smallerMTUs), func(m int) bool { return m >= iface.MTU })...)
	}
	return size, ctx.Err()
}

// pinger sends pings that may not be fragmented. A ping's sequence number is its size.
type pinger struct {
	conn *net.IPConn
	to   netip.Addr
	id   int
}

func openPinger(to netip.Addr) (pinger, error) {
	conn, err := net.ListenIP("ip4:icmp", nil)
	if err != nil {
		return pinger{}, err
	}
	socket, err := conn.SyscallConn()
	if err == nil {
		var optErr error
		err = socket.Control(func(fd uintptr) {
			optErr = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO)
		})
		err = errors.Join(err, optErr)
	}
	if err != nil {
		return pinger{}, errors.Join(err, conn.Close())
	}
	return pinger{conn, to, rand.IntN(1 << 16)}, nil
}

// largestAnswered sends one ping of each size, largest first.
func (p pinger) largestAnswered(sizes []int) (largest int) {
	for _, size := range sizes {
		echo := &icmp.Echo{ID: p.id, Seq: size, Data: make([]byte, size-pingHeaders)}
		ping, _ := (&icmp.Message{Type: ipv4.ICMPTypeEcho, Body: echo}).Marshal(nil) // An echo always encodes.
		if _, err := p.conn.WriteToIP(ping, &net.IPAddr{IP: p.to.AsSlice()}); errors.Is(err, unix.EMSGSIZE) {
			return sizes[0] // The kernel knows the limit, and keeps to it.
		}
	}
	_ = p.conn.SetReadDeadline(time.Now().Add(pingWait)) // A closed socket fails the read too.
	for reply := make([]byte, maxMTU); largest < sizes[0]; {
		n, from, err := p.conn.ReadFromIP(reply)
		if err != nil {
			break
		}
		message, err := icmp.ParseMessage(unix.IPPROTO_ICMP, reply[:n])
		if err != nil || message.Type != ipv4.ICMPTypeEchoReply || addrOf(from.IP) != p.to {
			continue
		}
		if echo, ok := message.Body.(*icmp.Echo); ok && echo.ID == p.id {
			largest = max(largest, echo.Seq)
		}
	}
	return largest
}
