//go:build linux

package netcfg

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Our routes are known by a protocol number that no routing daemon uses, and
// told apart by their metrics. A route added by hand has metric 0, and so wins.
const (
	routeProtocol = netlink.RouteProtocol(109)
	defaultMetric = 100
	serviceMetric = 200
)

// RouteServices routes subnet to the management link. A connection needs a
// route before the firewall can send it to a pod, and a node may have no
// default route. The route goes with the address, so call this again from
// OnChange. A state without an address only removes it.
func RouteServices(subnet netip.Prefix, s State) error {
	if !isSubnet(subnet) {
		return fmt.Errorf("the service subnet %q is not an IPv4 subnet", subnet)
	}
	var route *netlink.Route
	if s.Address.IsValid() {
		l, err := netlink.LinkByName(s.Iface)
		if err != nil {
			return fmt.Errorf("routing %s to %s: %w", subnet, s.Iface, err)
		}
		route = &netlink.Route{LinkIndex: l.Attrs().Index, Dst: ipNetOf(subnet), Src: s.Address.Addr().AsSlice(), Scope: netlink.SCOPE_LINK}
	}
	if err := setRoute(serviceMetric, route); err != nil {
		return fmt.Errorf("routing %s to %s: %w", subnet, s.Iface, err)
	}
	return nil
}

func routeDefault(l link, s State) error {
	var route *netlink.Route
	if s.Gateway.IsValid() {
		everywhere := netip.PrefixFrom(netip.IPv4Unspecified(), 0)
		route = &netlink.Route{LinkIndex: l.index, Dst: ipNetOf(everywhere), Src: s.Address.Addr().AsSlice(), Gw: s.Gateway.AsSlice()}
		if !s.Address.Contains(s.Gateway) {
			route.SetFlag(netlink.FLAG_ONLINK)
		}
	}
	if err := setRoute(defaultMetric, route); err != nil {
		return fmt.Errorf("setting the default route of %s (gateway %s): %w", l.name, s.Gateway, err)
	}
	return nil
}

// setRoute makes want, which may be nil, our only route with that metric. It
// appends and then deletes, because a replace could hit another's route.
func setRoute(metric int, want *netlink.Route) error {
	if want != nil {
		want.Protocol, want.Priority = routeProtocol, metric
		if err := netlink.RouteAppend(want); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	routes, err := dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Protocol: routeProtocol}, netlink.RT_FILTER_PROTOCOL)
	})
	if err != nil {
		return err
	}
	for _, old := range routes {
		if old.Priority != metric || want != nil && samePath(old, *want) {
			continue
		}
		if err := netlink.RouteDel(&old); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}

func samePath(a, b netlink.Route) bool {
	return a.LinkIndex == b.LinkIndex && prefixOf(a.Dst) == prefixOf(b.Dst) && a.Gw.Equal(b.Gw) && a.Src.Equal(b.Src) &&
		a.Flags&unix.RTNH_F_ONLINK == b.Flags&unix.RTNH_F_ONLINK
}
