package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"monok8s.io/monok8s/api/v1alpha1"
)

// checkTogether applies the rules about more than one field.
func (l *loader) checkTogether() {
	l.checkRole()
	l.checkRanges()
	l.checkGateway()
	l.checkVirtualIP()
	l.checkDualStack()
	l.checkNetwork()
	l.checkMachine()
	l.checkUpdates()
	l.checkWaiting()
	l.checkAddons()
	l.checkBackup()
	if ranges := l.config.Spec.KubeProxyNodePortAddresses; len(ranges) > 1 && slices.Contains(ranges, primaryAddress) {
		l.problems.add(l.origins[pathNodePorts],
			fmt.Errorf("%q can't be mixed with subnets; keep one or the other", primaryAddress))
	}
}

// known reports whether the fields were read without errors. A field that isn't set may be in a part of a file that
// couldn't be read.
func (l *loader) known(paths ...string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool {
		_, set := l.origins[path]
		return l.faulty[path] || l.unreadable && !set
	})
}

// describe names a field, and where its value came from.
func (l *loader) describe(path string) string {
	switch at, set := l.origins[path]; {
	case !set:
		return "the default " + path
	case at.file == inForcePlace:
		return path + " in " + inForcePlace
	default:
		return fmt.Sprintf("%s at %s", path, at.position())
	}
}

func (l *loader) checkRole() {
	spec := &l.config.Spec
	if !l.known(pathRole) {
		return
	}
	if spec.ClusterRole == v1alpha1.RoleWorker && spec.ClusterKeys != "" {
		l.problems.add(l.origins[pathKeys],
			errors.New("a worker has no use for the cluster's keys, and must not hold them; remove them"))
	}
	joinsAt := l.origins[pathRole]
	switch initAt, initSet := l.origins[pathInit]; {
	case spec.ClusterRole == v1alpha1.RoleControlPlane && *spec.InitControlPlane:
		return
	case spec.ClusterRole == v1alpha1.RoleControlPlane && initSet:
		joinsAt = initAt
	case spec.ClusterRole == v1alpha1.RoleControlPlane:
		joinsAt = cmp.Or(l.origins[pathEndpoint], l.origins[pathVirtualIP])
	case *spec.InitControlPlane && joinsAt.env && !initAt.env:
		// One YAML file may serve a whole cluster, with an env file for each worker.
		*spec.InitControlPlane = false
		l.warnings.add(joinsAt, fmt.Errorf("a worker forms no cluster, so this overrides %s too", l.describe(pathInit)))
	case *spec.InitControlPlane:
		l.problems.add(initAt, errors.New("a worker can't form a cluster; remove this, or set clusterRole to control-plane"))
	}
	if spec.APIServerEndpoint == "" && l.known(pathEndpoint, pathVirtualIP) {
		l.problems.add(joinsAt, errors.New("a node that joins a cluster needs its address; "+
			"set apiServerEndpoint (MKS_API_SERVER_ENDPOINT)"))
	}
	// This is only a warning, because a node that has joined no longer needs them.
	if err := CanJoin(*spec); err != nil {
		l.warnings.add(joinsAt, err)
	}
}

// CanJoin returns an error that names what a config lacks to join a cluster, or nil.
func CanJoin(spec v1alpha1.MonoKSConfigSpec) error {
	var missing []string
	need := func(name, value string) {
		if value == "" && spec.ClusterKeys == "" {
			missing = append(missing, name)
		}
	}
	need("bootstrapToken", spec.BootstrapToken)
	need("discoveryTokenCACertHash", spec.DiscoveryTokenCACertHash)
	if spec.ClusterRole == v1alpha1.RoleControlPlane {
		need("controlPlaneCertKey", spec.ControlPlaneCertKey)
	}
	if missing == nil {
		return nil
	}
	return fmt.Errorf("to join a cluster the node needs %s; `ctl join-config --role %s` prints a config that has "+
		"all it needs", strings.Join(missing, " and "), spec.ClusterRole)
}

func (l *loader) checkVirtualIP() {
	spec := l.config.Spec
	if spec.VirtualIP == "" || !l.known(pathVirtualIP, pathCIDR, pathRole) ||
		spec.ClusterRole != v1alpha1.RoleControlPlane {
		return
	}
	at, virtual, own := l.origins[pathVirtualIP], rangeOf(spec.VirtualIP).Addr(), rangeOf(spec.Network.ManagementCIDR)
	switch port, ours := strings.CutPrefix(spec.APIServerEndpoint, spec.VirtualIP+":"); {
	case ours && port != "6443":
		l.problems.add(l.origins[pathEndpoint], fmt.Errorf("the virtual IP serves the API on port 6443, not %s", port))
	case slices.Contains(append([]string{own.Addr().String(), spec.APIServerAdvertiseAddress,
		spec.Network.ManagementGateway}, spec.ControlPlaneAddresses...), spec.VirtualIP):
		l.problems.add(at, fmt.Errorf("%q is a node's or the gateway's address; give one that nothing else has", virtual))
	case own.IsValid() && (!own.Contains(virtual) || isEdge(virtual, own)):
		l.problems.add(at, fmt.Errorf("%q is not a host in %s, the subnet of %s; correct one of the two",
			virtual, own.Masked(), l.describe(pathCIDR)))
	}
}

// checkRanges checks that the pod and service ranges overlap neither each other nor the node's own addresses.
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
	// This is only a warning, because one of the user's services may add the address.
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
		l.problems.add(at, fmt.Errorf("%q is not a host in %s, the subnet of %s; correct one of the two",
			gateway, own.Masked(), l.describe(pathCIDR)))
	}
}
