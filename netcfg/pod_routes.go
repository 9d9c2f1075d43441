//go:build linux

package netcfg

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// PodSubnet is one node's part of the pods' addresses, in one IP family.
type PodSubnet struct {
	Subnet netip.Prefix
	// Node is the node's address in that family, and Node4 its IPv4 address.
	Node, Node4 netip.Addr
}

// PodRoutes are the pod subnets of a cluster, as one of its nodes sees them.
type PodRoutes struct{ Own, Others []PodSubnet }

// RoutePods replaces the routes to other nodes' pods. A node on a link of this one is the next hop to its pods. Any
// other node is behind a router that doesn't know the pods' addresses, and is reached through a tunnel.
func RoutePods(ctx context.Context, pods PodRoutes, s State) error {
	management, err := netlink.LinkByName(s.Iface)
	if err != nil {
		return fmt.Errorf("routing to other nodes' pods through %s: %w", s.Iface, err)
	}
	var routes []netlink.Route
	var far []PodSubnet
	for _, other := range pods.Others {
		link := management.Attrs().Index
		if !s.Address.Contains(other.Node) {
			link = directLinkTo(other.Node)
		}
		if link == 0 {
			far = append(far, other)
			continue
		}
		routes = append(routes, netlink.Route{LinkIndex: link, Dst: ipNetOf(other.Subnet), Gw: other.Node.AsSlice()})
	}
	tunnelled, tunnelErr := setTunnel(ctx, pods.Own, far, management.Attrs().MTU)
	if tunnelErr != nil {
		tunnelErr = fmt.Errorf("setting up the tunnel to the nodes in other subnets: %w", tunnelErr)
	}
	if err = setRoutes(podMetric, append(routes, tunnelled...)); err != nil {
		err = fmt.Errorf("routing to other nodes' pods: %w", err)
	}
	return errors.Join(tunnelErr, err)
}

// directLinkTo returns the index of the link on which an address is reached without a router, or 0.
func directLinkTo(address netip.Addr) int {
	routes, err := netlink.RouteGet(address.AsSlice())
	if err != nil || len(routes) == 0 || routes[0].Gw != nil {
		return 0
	}
	return routes[0].LinkIndex
}
