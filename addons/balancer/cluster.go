// Package balancer gives addresses to Services of the type LoadBalancer. A control plane writes them to each Service's
// status, and kube-proxy then forwards what arrives for them. With a pool, the nodes agree on who holds each address.
//
// MetalLB would need a pod on each node and a controller, and has no mode for the nodes' own addresses.
package balancer

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/addons/balancer/pool"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/upgrade/turn"
)

const (
	// Class is the loadBalancerClass of this package. A Service without a class is served too, unless the cluster has
	// another load balancer.
	Class = "monok8s.io/builtin"
	// Condition is on each Service that this package serves.
	Condition = "monok8s.io/LoadBalancer"
)

// Cluster is the part of a cluster's state that matters here. No method changes its objects.
type Cluster struct {
	Nodes []*corev1.Node
	// Services have the type LoadBalancer or the Condition. The oldest is first.
	Services  []*corev1.Service
	Endpoints map[cache.ObjectName][]*discoveryv1.EndpointSlice
	Pool      pool.Pool
}

// NewCluster picks from all of a cluster's objects. The Services must have been through Trim.
func NewCluster(nodes []*corev1.Node, services []*corev1.Service, endpoints []*discoveryv1.EndpointSlice, p pool.Pool) Cluster {
	c := Cluster{Nodes: nodes, Endpoints: map[cache.ObjectName][]*discoveryv1.EndpointSlice{}, Pool: p}
	slices.SortFunc(c.Nodes, kube.ByName)
	for _, service := range services {
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer || hasCondition(service) {
			c.Services = append(c.Services, service)
		}
	}
	slices.SortFunc(c.Services, kube.OldestFirst)
	for _, slice := range endpoints {
		service := cache.NewObjectName(slice.Namespace, slice.Labels[discoveryv1.LabelServiceName])
		c.Endpoints[service] = append(c.Endpoints[service], slice)
	}
	return c
}

// Trim drops a Service's managed fields, except the name of another program that has given it an address.
func Trim(service *corev1.Service) {
	var others []metav1.ManagedFieldsEntry
	for _, entry := range service.ManagedFields {
		fields, _ := json.Marshal(entry.FieldsV1) // It is JSON already.
		if entry.Subresource == "status" && entry.Manager != kube.FieldManager &&
			bytes.Contains(fields, []byte(`"f:ingress"`)) {
			others = append(others, metav1.ManagedFieldsEntry{
				Manager: entry.Manager, Subresource: "status", FieldsV1: entry.FieldsV1,
			})
		}
	}
	service.ManagedFields = others
}

func servedByAnother(service *corev1.Service) bool { return len(service.ManagedFields) > 0 }

func hasCondition(service *corev1.Service) bool {
	return meta.FindStatusCondition(service.Status.Conditions, Condition) != nil
}

// Rival returns the name of another program that serves Services without a class, or "".
func (c Cluster) Rival() string {
	for _, service := range c.Services {
		if service.Spec.LoadBalancerClass == nil && servedByAnother(service) {
			return service.ManagedFields[0].Manager
		}
	}
	return ""
}

// isOurs says whether this package serves a Service. With a rival, it takes on no more Services that have no class.
func isOurs(service *corev1.Service, hasRival bool) bool {
	switch class := service.Spec.LoadBalancerClass; {
	case service.Spec.Type != corev1.ServiceTypeLoadBalancer:
		return false
	case class != nil:
		return *class == Class
	}
	return !servedByAnother(service) && (hasCondition(service) || !hasRival)
}

// served returns the Services to which a control plane has given addresses.
func (c Cluster) served() []*corev1.Service {
	return slices.DeleteFunc(slices.Clone(c.Services), func(s *corev1.Service) bool {
		return !hasCondition(s) || !isOurs(s, true) || len(s.Status.LoadBalancer.Ingress) == 0
	})
}

func addressesOf(service *corev1.Service) (addresses []netip.Addr) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if address, err := netip.ParseAddr(ingress.IP); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// endpoint is one of a Service's, with the ports of its slice.
type endpoint struct {
	discoveryv1.Endpoint
	ports []Port
}

func (c Cluster) endpointsOn(service *corev1.Service, node string) (found []endpoint) {
	for _, slice := range c.Endpoints[cache.MetaObjectToName(service)] {
		var ports []Port
		for _, port := range slice.Ports {
			if port.Port != nil && port.Protocol != nil {
				ports = append(ports, Port{*port.Protocol, *port.Port})
			}
		}
		for _, e := range slice.Endpoints {
			if e.NodeName != nil && *e.NodeName == node {
				found = append(found, endpoint{e, ports})
			}
		}
	}
	return found
}

func (e endpoint) isOnHostNetwork(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
		return slices.Contains(e.Addresses, a.Address)
	})
}

// Rank says how fit a node is to take a Service's traffic.
type Rank int

// The ranks.
const (
	Unable Rank = iota
	// Reluctant is for a node that is about to go, or that the cluster takes for down.
	Reluctant
	Willing
)

func (c Cluster) rank(service *corev1.Service, node *corev1.Node) Rank {
	rank := Willing
	if _, hasTurn := turn.Marked.Get(node); hasTurn || node.Spec.Unschedulable || kube.IsDown(node) {
		rank = Reluctant
	}
	if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded {
		return Unable
	}
	if service.Spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal {
		return rank
	}
	local := Unable
	for _, e := range c.endpointsOn(service, node.Name) {
		if e.Conditions.Ready == nil || *e.Conditions.Ready {
			local = Willing
		} else if e.Conditions.Serving != nil && *e.Conditions.Serving {
			local = max(local, Reluctant)
		}
	}
	return min(rank, local)
}
