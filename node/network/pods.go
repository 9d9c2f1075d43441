//go:build linux

package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/host"
)

// PodsKernel is what Pods needs of the network stack.
type PodsKernel interface {
	MTU(link string) (int, error)
	StartPodNetwork(context.Context, netcfg.PodNetwork) error
	RoutePods([]netcfg.PodRoute, netcfg.State) error
}

// Pods owns the built-in pod network. It does nothing on a node whose config leaves that to a CNI plugin.
type Pods struct {
	Host       *host.Host
	Kernel     PodsKernel
	Cluster    Cluster
	Management *Management
	// OwnNode gets this node's Node from the API server.
	OwnNode func(context.Context) (*corev1.Node, error)
}

// BuiltIn reports whether the config asks for the built-in pod network.
func (p *Pods) BuiltIn() bool { return p.Host.Spec().CNIPlugin != v1alpha1.CNINone }

// KeepAddressOrder is the step that keeps pods from getting the addresses that other pods had before this boot.
func (p *Pods) KeepAddressOrder(context.Context) error {
	return netcfg.KeepPodAddressOrder(p.Host.Root)
}

// Configure is the step that sets up the network for this node's pods, once the node has a subnet for them.
func (p *Pods) Configure(ctx context.Context) error {
	if !p.BuiltIn() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	node, err := p.OwnNode(ctx)
	if err != nil {
		return err
	}
	subnet, err := netip.ParsePrefix(node.Spec.PodCIDR)
	if err != nil {
		return errors.New("kube-controller-manager has not given the node its pod subnet")
	}
	linkMTU, err := p.Kernel.MTU(p.Management.State().Iface)
	if err != nil {
		return err
	}
	spec := p.Cluster.Spec()
	pods := netcfg.PodNetwork{
		ClusterSubnet: netip.MustParsePrefix(spec.PodSubnet), NodeSubnet: subnet,
		ConfigDir: p.Host.Path(paths.CNIConfig), MTU: cmp.Or(int(spec.Network.ManagementMTU), linkMTU),
	}
	if spec.PodSubnetIPv6 != "" {
		pods.ClusterSubnet6, pods.NodeSubnet6 = netip.MustParsePrefix(spec.PodSubnetIPv6), podSubnetOf(node, false)
		if !pods.NodeSubnet6.IsValid() {
			return errors.New("kube-controller-manager has not given the node its IPv6 pod subnet")
		}
	}
	return p.Kernel.StartPodNetwork(ctx, pods)
}

// Route replaces the routes to the pods of the cluster's other nodes.
func (p *Pods) Route(nodes []*corev1.Node) error {
	if !p.BuiltIn() {
		return nil
	}
	spec, state := p.Cluster.Spec(), p.Management.State()
	routes, err := podRoutes(nodes, spec.NodeName, netip.MustParsePrefix(spec.PodSubnet), state.Address)
	if own := prefixes(spec.PodSubnetIPv6, spec.Network.ManagementIPv6CIDR); len(own) == 2 {
		routes6, err6 := podRoutes(nodes, spec.NodeName, own[0], own[1])
		routes, err = append(routes, routes6...), errors.Join(err, err6)
	}
	return errors.Join(err, p.Kernel.RoutePods(routes, state))
}

// podRoutes returns the routes of one IP family. Its error names the nodes that no route can reach.
func podRoutes(nodes []*corev1.Node, self string, pods, link netip.Prefix) (routes []netcfg.PodRoute, err error) {
	var elsewhere []string
	for _, node := range nodes {
		subnet, address := podSubnetOf(node, pods.Addr().Is4()), addressOf(node, pods.Addr().Is4())
		switch {
		case node.Name == self || !subnet.IsValid() || !address.IsValid() || address == link.Addr():
		case !pods.Contains(subnet.Addr()) || subnet.Bits() < pods.Bits():
		case !link.Contains(address):
			elsewhere = append(elsewhere, node.Name)
		default:
			routes = append(routes, netcfg.PodRoute{Subnet: subnet.Masked(), Node: address})
		}
	}
	if elsewhere != nil {
		slices.Sort(elsewhere)
		err = fmt.Errorf("the built-in network needs all nodes in one subnet, and these are not in %s: %s",
			link.Masked(), strings.Join(elsewhere[:min(len(elsewhere), 5)], ", "))
	}
	return routes, err
}

func podSubnetOf(node *corev1.Node, ipv4 bool) (subnet netip.Prefix) {
	for _, given := range prefixes(append([]string{node.Spec.PodCIDR}, node.Spec.PodCIDRs...)...) {
		if given.Addr().Is4() == ipv4 {
			subnet = given
		}
	}
	return subnet
}

func addressOf(node *corev1.Node, ipv4 bool) netip.Addr {
	for _, given := range node.Status.Addresses {
		address, err := netip.ParseAddr(given.Address)
		if err == nil && given.Type == corev1.NodeInternalIP && address.Is4() == ipv4 {
			return address
		}
	}
	return netip.Addr{}
}
