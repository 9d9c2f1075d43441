package balancer

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/text"
)

// maxHeld is the most addresses of a pool that can be in use. All must fit in one heartbeat.
const maxHeld = 256

// The reasons of the Condition.
const (
	reasonAssigned    = "Assigned"
	reasonPortTaken   = "PortTaken"
	reasonNoAddress   = "NoAddress"
	reasonWaitingNode = "WaitingForNodes"
)

// assignment is what a Service gets. Without addresses, the reason and the message say why.
type assignment struct {
	addresses       []netip.Addr
	reason, message string
}

// assigner shares out addresses and ports. What a Service has already goes before what another wants.
type assigner struct {
	Cluster
	// holders has the Service of each address of the pool. For the address of a node it has nil.
	holders map[netip.Addr]*corev1.Service
	inUse   int
	// ports has the Service of each port of the nodes' addresses.
	ports map[Port]*corev1.Service
}

// assign decides for each of services. reserved are addresses that something else has.
func (c Cluster) assign(services []*corev1.Service, reserved []netip.Addr) map[*corev1.Service]assignment {
	a := assigner{Cluster: c, holders: map[netip.Addr]*corev1.Service{}, ports: map[Port]*corev1.Service{}}
	for _, node := range c.Nodes {
		reserved = append(reserved, kube.AddressIn(node, true), kube.AddressIn(node, false))
	}
	for _, service := range c.Services {
		if !slices.Contains(services, service) {
			reserved = append(reserved, addressesOf(service)...)
		}
	}
	for _, address := range reserved {
		a.holders[address] = nil
	}
	for _, service := range services {
		a.keepWhatItHas(service)
	}
	for _, service := range services {
		if asked := askedOf(service); a.isFree(asked) {
			a.take(asked, service)
		}
	}
	all := map[*corev1.Service]assignment{}
	for _, service := range services {
		if a.usesPool(service) {
			all[service] = a.fromPool(service)
		} else {
			all[service] = a.fromNodes(service)
		}
	}
	return all
}

func askedOf(service *corev1.Service) netip.Addr {
	asked, _ := netip.ParseAddr(service.Spec.LoadBalancerIP) // Most Services ask for none.
	return asked
}

func portsOf(service *corev1.Service) (ports []Port) {
	for _, port := range service.Spec.Ports {
		ports = append(ports, Port{port.Protocol, port.Port})
	}
	return ports
}

func hasFamily(service *corev1.Service, ipv4 bool) bool {
	return slices.ContainsFunc(service.Spec.IPFamilies,
		func(f corev1.IPFamily) bool { return (f == corev1.IPv4Protocol) == ipv4 })
}

func (c Cluster) usesPool(service *corev1.Service) bool {
	return hasFamily(service, true) && c.Pool.HasFamily(true) || hasFamily(service, false) && c.Pool.HasFamily(false)
}

func (a *assigner) isFree(address netip.Addr) bool {
	_, taken := a.holders[address]
	return !taken && a.Pool.Contains(address) && a.inUse < maxHeld
}

func (a *assigner) take(address netip.Addr, service *corev1.Service) {
	a.holders[address] = service
	a.inUse++
}

func (a *assigner) keepWhatItHas(service *corev1.Service) {
	asked := askedOf(service)
	for _, address := range addressesOf(service) {
		wantsAnother := asked.IsValid() && asked.Is4() == address.Is4() && asked != address
		if a.isFree(address) && hasFamily(service, address.Is4()) && !wantsAnother {
			a.take(address, service)
		}
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		for _, had := range ingress.Ports {
			port := Port{had.Protocol, had.Port}
			if a.ports[port] == nil && !a.usesPool(service) && slices.Contains(portsOf(service), port) {
				a.ports[port] = service
			}
		}
	}
}

func (a *assigner) fromPool(service *corev1.Service) assignment {
	asked := askedOf(service)
	if text := service.Spec.LoadBalancerIP; text != "" && (a.holders[asked] != service || !hasFamily(service, asked.Is4())) {
		return assignment{reason: reasonNoAddress,
			message: fmt.Sprintf("its loadBalancerIP %.60q is not a free address of the pool in one of its families", text)}
	}
	given := assignment{reason: reasonAssigned, message: "it has an address of its own"}
	for _, family := range service.Spec.IPFamilies {
		ipv4 := family == corev1.IPv4Protocol
		candidates := append(addressesOf(service), asked)
		isOwn := func(c netip.Addr) bool { return a.holders[c] == service && c.Is4() == ipv4 }
		if i := slices.IndexFunc(candidates, isOwn); i >= 0 {
			given.addresses = append(given.addresses, candidates[i])
		} else if a.inUse < maxHeld {
			if free, found := a.Pool.FirstFree(ipv4, func(c netip.Addr) bool { return !a.isFree(c) }); found {
				a.take(free, service)
				given.addresses = append(given.addresses, free)
			}
		}
	}
	if given.addresses == nil {
		return assignment{reason: reasonNoAddress, message: fmt.Sprintf(
			"spec.addons.loadBalancerPool has no free address; %d are in use, of at most %d", a.inUse, maxHeld)}
	}
	return given
}

func (a *assigner) fromNodes(service *corev1.Service) assignment {
	for _, port := range portsOf(service) {
		if other := a.ports[port]; other != nil && other != service {
			return assignment{reason: reasonPortTaken,
				message: fmt.Sprintf("%s is taken by the Service %s/%s", port, other.Namespace, other.Name)}
		}
	}
	// A node that is only about to reboot keeps its place, because its address stops working when it is removed.
	var serving, others []netip.Addr
	var conflicts []string
	unreported := false
	for _, node := range a.Nodes {
		used, known := reportOf(node)
		if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded {
			continue
		} else if !known {
			unreported = true
		} else if conflict := a.conflictOn(node, used, service); conflict != "" {
			conflicts = append(conflicts, conflict)
		} else if a.rank(service, node) != Unable && !kube.IsDown(node) {
			serving = append(serving, nodeAddresses(node, service)...)
		} else {
			others = append(others, nodeAddresses(node, service)...)
		}
	}
	given := assignment{addresses: serving, reason: reasonAssigned, message: "it has the nodes' own addresses"}
	if serving == nil {
		given.addresses = others
	}
	switch {
	case given.addresses == nil && conflicts != nil:
		return assignment{reason: reasonPortTaken, message: conflicts[0]}
	case given.addresses == nil && unreported:
		return assignment{reason: reasonWaitingNode, message: "no node has said yet which of its ports are free"}
	case given.addresses == nil:
		return assignment{reason: reasonNoAddress, message: "no node that takes load balancers' traffic has " +
			cmp.Or(text.Truncate(service.Spec.LoadBalancerIP, 60), "an address") + "; other addresses need a pool"}
	case conflicts != nil:
		given.message += ", but " + conflicts[0]
	}
	for _, port := range portsOf(service) {
		a.ports[port] = service
	}
	return given
}

func (c Cluster) conflictOn(node *corev1.Node, used Report, service *corev1.Service) string {
	own := c.endpointsOn(service, node.Name)
	for _, port := range portsOf(service) {
		if user := used.userOf(port, node, own); user != "" {
			return fmt.Sprintf("%s is taken on %s by %s", port, node.Name, user)
		}
	}
	return ""
}

// nodeAddresses returns those of a node's addresses that a Service can use.
func nodeAddresses(node *corev1.Node, service *corev1.Service) (addresses []netip.Addr) {
	for _, family := range service.Spec.IPFamilies {
		address := kube.AddressIn(node, family == corev1.IPv4Protocol)
		if address.IsValid() && (service.Spec.LoadBalancerIP == "" || address == askedOf(service)) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
