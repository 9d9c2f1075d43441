//go:build linux

package network

import (
	"cmp"
	"context"
	"errors"
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/host"
)

// PodsKernel is what Pods needs of the network stack.
type PodsKernel interface {
	MTU(link string) (int, error)
	StartPodNetwork(context.Context, netcfg.PodNetwork) error
	RoutePods(context.Context, netcfg.PodRoutes, netcfg.State) error
}

// Pods owns the built-in pod network. It does nothing on a node whose config leaves that to a CNI plugin.
type Pods struct {
	Host       *host.Host
	Kernel     PodsKernel
	Cluster    Cluster
	Management *Management
	// OwnNode gets this node's Node from the API server.
	OwnNode func(context.Context) (*corev1.Node, error)
	// LastPlugin returns the name of a CNI plugin that must run for each new pod, or "".
	LastPlugin func() string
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
		LastPlugin: p.LastPlugin(),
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
func (p *Pods) Route(ctx context.Context, nodes []*corev1.Node) error {
	if !p.BuiltIn() {
		return nil
	}
	spec := p.Cluster.Spec()
	return p.Kernel.RoutePods(ctx, podRoutes(nodes, spec.NodeName, prefixes(spec.PodSubnet, spec.PodSubnetIPv6),
		p.Management.State().Address.Addr()), p.Management.State())
}

// podRoutes leaves out a subnet that is no part of the cluster's, and a Node that claims this node's address.
func podRoutes(nodes []*corev1.Node, self string, cluster []netip.Prefix, own netip.Addr) (routes netcfg.PodRoutes) {
	for _, pods := range cluster {
		for _, node := range nodes {
			ipv4 := pods.Addr().Is4()
			part := netcfg.PodSubnet{
				Subnet: podSubnetOf(node, ipv4).Masked(), Node: kube.AddressIn(node, ipv4), Node4: kube.AddressIn(node, true),
			}
			switch {
			case !part.Node.IsValid() || !part.Node4.IsValid():
			case !pods.Contains(part.Subnet.Addr()) || part.Subnet.Bits() < pods.Bits():
			case node.Name == self:
				routes.Own = append(routes.Own, part)
			case part.Node4 != own:
				routes.Others = append(routes.Others, part)
			}
		}
	}
	return routes
}

func podSubnetOf(node *corev1.Node, ipv4 bool) (subnet netip.Prefix) {
	for _, given := range prefixes(append([]string{node.Spec.PodCIDR}, node.Spec.PodCIDRs...)...) {
		if given.Addr().Is4() == ipv4 {
			subnet = given
		}
	}
	return subnet
}
