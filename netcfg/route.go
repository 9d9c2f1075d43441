//go:build linux

package netcfg

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// This package's routes have a protocol number that no routing daemon uses, and each kind has its own metric. A route
// added by hand has metric 0, and so takes precedence.
const (
	routeProtocol = netlink.RouteProtocol(109)
	staticMetric  = 50
	leasedMetric  = 90
	defaultMetric = 100
	serviceMetric = 200
	podMetric     = 300
)

// RouteServices routes subnets to the management link. A connection needs a route before the firewall can send it to a
// pod, and a node may have no default route. A subnet that has a route through a router gets none, because that would
// hide the site's own hosts in it. The kernel removes the route with the address, so call this again from OnChange.
// For a state without an address, it only removes the routes.
func RouteServices(s State, subnets ...netip.Prefix) error {
	var routes []netlink.Route
	for _, subnet := range subnets {
		if !isSubnet(subnet) {
			return fmt.Errorf("the service subnet %q is not a subnet", subnet)
		} else if !s.Address.IsValid() || s.routes(subnet) {
			continue
		}
		l, err := netlink.LinkByName(s.Iface)
		if err != nil {
			return fmt.Errorf("routing %s to %s: %w", subnet, s.Iface, err)
		}
		route := netlink.Route{LinkIndex: l.Attrs().Index, Dst: ipNetOf(subnet), Scope: netlink.SCOPE_LINK}
		if subnet.Addr().Is4() {
			route.Src = s.Address.Addr().AsSlice()
		}
		routes = append(routes, route)
	}
	if err := setRoutes(serviceMetric, routes); err != nil {
		return fmt.Errorf("routing the services to %s: %w", s.Iface, err)
	}
	return nil
}

// routes reports whether the default route or another route of the state covers a whole subnet.
func (s State) routes(subnet netip.Prefix) bool {
	return subnet.Addr().Is4() && s.Gateway.IsValid() || slices.ContainsFunc(s.Routes, func(r Route) bool {
		return r.To.Bits() <= subnet.Bits() && r.To.Contains(subnet.Addr())
	})
}

func routeDefault(l link, s State) error {
	var defaults []netlink.Route
	if s.Gateway.IsValid() {
		everywhere := netip.PrefixFrom(netip.IPv4Unspecified(), 0)
		defaults = append(defaults, Route{To: everywhere, Via: s.Gateway}.on(l, s.Address))
	}
	if err := setRoutes(defaultMetric, defaults); err != nil {
		return fmt.Errorf("setting the default route of %s (gateway %s): %w", l.name, s.Gateway, err)
	}
	return nil
}

func routeLeased(l link, s State) error {
	var leased []netlink.Route
	for _, route := range s.Routes {
		leased = append(leased, route.on(l, s.Address))
	}
	if err := setRoutes(leasedMetric, leased); err != nil {
		return fmt.Errorf("setting the routes of the DHCP lease on %s: %w", l.name, err)
	}
	return nil
}

// on returns the kernel's form of a route through a link with that address.
func (r Route) on(l link, own netip.Prefix) netlink.Route {
	route := netlink.Route{LinkIndex: l.index, Dst: ipNetOf(r.To), Src: own.Addr().AsSlice()}
	if r.Via.IsUnspecified() {
		route.Scope = netlink.SCOPE_LINK
		return route
	}
	route.Gw = r.Via.AsSlice()
	if !own.Contains(r.Via) {
		route.SetFlag(netlink.FLAG_ONLINK)
	}
	return route
}

// setRoutes replaces this package's routes of one metric with want. It appends and then deletes, because netlink's
// replace could overwrite another program's route.
func setRoutes(metric int, want []netlink.Route) error {
	routes, err := dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Protocol: routeProtocol},
			netlink.RT_FILTER_PROTOCOL)
	})
	if err != nil {
		return err
	}
	unwanted := map[routeKey]netlink.Route{}
	for _, old := range routes {
		if old.Priority == metric {
			unwanted[keyOfRoute(old)] = old
		}
	}
	for _, route := range want {
		if _, there := unwanted[keyOfRoute(route)]; there {
			delete(unwanted, keyOfRoute(route))
			continue
		}
		route.Protocol, route.Priority = routeProtocol, metric
		if failure := netlink.RouteAppend(&route); !errors.Is(failure, unix.EEXIST) {
			err = errors.Join(err, failure)
		}
	}
	if err != nil {
		return err
	}
	for _, old := range unwanted {
		if err := netlink.RouteDel(&old); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}

// routeKey identifies a route.
type routeKey struct {
	link            int
	to              netip.Prefix
	gateway, source netip.Addr
	onLink          bool
}

func keyOfRoute(r netlink.Route) routeKey {
	return routeKey{r.LinkIndex, prefixOf(r.Dst), addrOf(r.Gw), addrOf(r.Src), r.Flags&unix.RTNH_F_ONLINK != 0}
}
