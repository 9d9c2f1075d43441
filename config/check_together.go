package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"monok8s.io/monok8s/api/v1alpha1"
)

// checkTogether applies the rules about more than one field.
func (l *loader) checkTogether() {
	l.checkRole()
	l.checkRanges()
	l.checkGateway()
	if ranges := l.config.Spec.KubeProxyNodePortAddresses; len(ranges) > 1 && slices.Contains(ranges, primaryAddress) {
		l.problems.add(l.origins[pathNodePorts], fmt.Errorf("%q can't be mixed with subnets; keep one or the other", primaryAddress))
	}
}

// known reports whether the fields hold what their author meant. One that
// wasn't set may be in a part of a file that couldn't be read.
func (l *loader) known(paths ...string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool {
		_, set := l.origins[path]
		return l.faulty[path] || l.unreadable && !set
	})
}

// describe names a field, and where its value came from.
func (l *loader) describe(path string) string {
	if at, set := l.origins[path]; set {
		return fmt.Sprintf("%s at %s", path, at.position())
	}
	return "the default " + path
}

func (l *loader) checkRole() {
	spec := &l.config.Spec
	if !l.known(pathRole) {
		return
	}
	joinsAt := l.origins[pathRole]
	switch initAt, initSet := l.origins[pathInit]; {
	case spec.ClusterRole == v1alpha1.RoleControlPlane && *spec.InitControlPlane:
		return
	case spec.ClusterRole == v1alpha1.RoleControlPlane && initSet:
		joinsAt = initAt
	case spec.ClusterRole == v1alpha1.RoleControlPlane:
		joinsAt = l.origins[pathEndpoint]
	case *spec.InitControlPlane && joinsAt.env && !initAt.env:
		// One YAML file may serve a whole cluster, with an env file for each worker.
		*spec.InitControlPlane = false
		l.warnings.add(joinsAt, fmt.Errorf("a worker forms no cluster, so this overrides %s too", l.describe(pathInit)))
	case *spec.InitControlPlane:
		l.problems.add(initAt, errors.New("a worker can't form a cluster; remove this, or set clusterRole to control-plane"))
	}
	if spec.APIServerEndpoint == "" && l.known(pathEndpoint) {
		l.problems.add(joinsAt, errors.New("a node that joins a cluster needs its address; set apiServerEndpoint (MKS_API_SERVER_ENDPOINT)"))
	}
	l.warnings.add(joinsAt, errors.New("the node would join a cluster, which this release refuses to do; "+
		"to form one, use clusterRole control-plane with initControlPlane true"))
}

// checkRanges keeps the ranges of pods and services apart from each other, and
// from the node's own addresses.
func (l *loader) checkRanges() {
	spec := l.config.Spec
	type span struct{ path, text string }
	spans := []span{
		{pathPodSubnet, spec.PodSubnet},
		{pathServiceSubnet, spec.ServiceSubnet},
		{pathCIDR, spec.Network.ManagementCIDR},
	}
	static, advertised := rangeOf(spec.Network.ManagementCIDR), rangeOf(spec.APIServerAdvertiseAddress)
	if !static.Overlaps(advertised) {
		spans = append(spans, span{pathAdvertise, spec.APIServerAdvertiseAddress})
	}
	for i, a := range spans {
		for _, b := range spans[:min(i, 2)] {
			if !l.known(a.path, b.path) || !rangeOf(a.text).Overlaps(rangeOf(b.text)) {
				continue
			}
			blamed, other := a, b
			if _, set := l.origins[a.path]; !set {
				blamed, other = b, a
			}
			l.problems.add(l.origins[blamed.path], fmt.Errorf("%q overlaps %q, %s; give %s a range of its own",
				blamed.text, other.text, l.describe(other.path), lastName(b.path)))
		}
	}
	// Only a warning: one of the user's services may add the address.
	if static.IsValid() && advertised.IsValid() && static.Addr() != advertised.Addr() {
		l.warnings.add(l.origins[pathAdvertise], fmt.Errorf("%q is not the address in %s; leave it out to advertise %s",
			advertised.Addr(), l.describe(pathCIDR), static.Addr()))
	}
}

// rangeOf reads a checked prefix or address. For "" the result overlaps nothing.
func rangeOf(text string) netip.Prefix {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	prefix, _ := netip.ParsePrefix(text)
	return prefix
}

func (l *loader) checkGateway() {
	network := l.config.Spec.Network
	if network.ManagementGateway == "" || !l.known(pathGateway, pathCIDR) {
		return
	}
	at, gateway, own := l.origins[pathGateway], rangeOf(network.ManagementGateway).Addr(), rangeOf(network.ManagementCIDR)
	switch {
	case !own.IsValid():
		l.problems.add(at, errors.New("needs a static address; set managementCIDR too, or leave both out for DHCP"))
	case gateway == own.Addr():
		l.problems.add(at, fmt.Errorf("%q is the node's own address; give the router's", gateway))
	case !own.Contains(gateway) || isEdge(gateway, own):
		l.problems.add(at, fmt.Errorf("%q is not a host in %s, the subnet of %s; correct one of the two", gateway, own.Masked(), l.describe(pathCIDR)))
	}
}
