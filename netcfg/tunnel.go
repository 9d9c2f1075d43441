//go:build linux

package netcfg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/nft"
)

// TunnelPort is the UDP port of the VXLAN tunnel between nodes in different subnets.
const TunnelPort = 4789

const (
	tunnelLink, tunnelTable  = "mks-vxlan", "monok8s-tunnel"
	tunnelID, tunnelOverhead = 109, 50
)

// A node's end of the tunnel has the first address of each of its pod subnets, which no pod gets, and a MAC that
// follows from the node's IPv4 address. So nodes need to tell each other nothing.
func tunnelMAC(node netip.Addr) net.HardwareAddr {
	return append([]byte{0x02, 0x6d}, node.AsSlice()...)
}

// setTunnel makes the tunnel reach exactly the far nodes, and returns the routes through it. Without such nodes there
// is no tunnel. Pods keep their MTU, because the node tells them of the tunnel's smaller one.
func setTunnel(ctx context.Context, own, far []PodSubnet, mtu int) (routes []netlink.Route, err error) {
	if len(far) == 0 || len(own) == 0 {
		if old, missing := netlink.LinkByName(tunnelLink); missing == nil {
			err = netlink.LinkDel(old)
		}
		return nil, errors.Join(err, nft.Replace(ctx, tunnelTable, ""))
	}
	var nodes []string
	for _, other := range far {
		nodes = append(nodes, other.Node4.String())
	}
	// The kernel would take a packet for a pod from anyone who can reach the port.
	if err := nft.Replace(ctx, tunnelTable, nft.Chain("input", "type filter hook input priority -1",
		fmt.Sprintf("udp dport %d ip saddr != %s drop", TunnelPort, nft.Set(nodes)))); err != nil {
		return nil, err
	}
	link, err := ensureTunnel(own, mtu-tunnelOverhead)
	if err != nil {
		return nil, err
	}
	index := link.Attrs().Index
	for _, other := range far {
		end, mac := other.Subnet.Addr().AsSlice(), tunnelMAC(other.Node4)
		err = errors.Join(err,
			netlink.NeighSet(&netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, IP: end, HardwareAddr: mac}),
			netlink.NeighSet(&netlink.Neigh{
				LinkIndex: index, State: netlink.NUD_PERMANENT, Family: unix.AF_BRIDGE, Flags: netlink.NTF_SELF,
				IP: other.Node4.AsSlice(), HardwareAddr: mac,
			}))
		routes = append(routes,
			netlink.Route{LinkIndex: index, Dst: ipNetOf(other.Subnet), Gw: end, Flags: int(netlink.FLAG_ONLINK)})
	}
	return routes, err
}

func ensureTunnel(own []PodSubnet, mtu int) (netlink.Link, error) {
	want := &netlink.Vxlan{
		LinkAttrs: netlink.NewLinkAttrs(), VxlanId: tunnelID, Port: TunnelPort, SrcAddr: own[0].Node4.AsSlice(),
	}
	want.Name, want.MTU, want.HardwareAddr = tunnelLink, mtu, tunnelMAC(own[0].Node4)
	link, err := netlink.LinkByName(tunnelLink)
	if err != nil || link.Attrs().MTU != mtu || !bytes.Equal(link.Attrs().HardwareAddr, want.HardwareAddr) {
		if err == nil {
			_ = netlink.LinkDel(link) // If it stays, the next call fails.
		}
		if err := netlink.LinkAdd(want); err != nil {
			return nil, err
		}
		link = want
	}
	err = netlink.LinkSetUp(link)
	for _, subnet := range own {
		end := subnet.Subnet.Addr()
		err = errors.Join(err, netlink.AddrReplace(link,
			&netlink.Addr{IPNet: ipNetOf(netip.PrefixFrom(end, end.BitLen())), Flags: unix.IFA_F_NODAD}))
	}
	return link, err
}
