//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/netcfg"
)

// watchNodes keeps a list of the cluster's nodes, and routes to their pods.
func (n *node) watchNodes(ctx context.Context) error {
	routed := n.spec().CNIPlugin != v1alpha1.CNINone
	if n.isWorker() && !routed {
		return nil
	}
	if n.nodes == nil {
		n.nodes = n.own.NewNodeInformer()
		n.background.Go(func() { n.nodes.RunWithContext(ctx) })
	}
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if !cache.WaitForCacheSync(limited.Done(), n.nodes.HasSynced) {
		return errors.New("the cluster's nodes can't be listed; see `ctl logs agent`")
	}
	return n.whenChanged(ctx, n.nodes, "following the cluster's nodes", func() error {
		cluster, state, nodes := n.cluster.Load(), *n.network.Load(), kube.Cached[*corev1.Node](n.nodes)
		noted := cluster.Root.Journal().SetOthers(len(nodes) > 1)
		if !routed {
			return noted
		}
		routes, err := podRoutes(nodes, n.name(), netip.MustParsePrefix(cluster.Spec.PodSubnet), state.Address)
		if own := prefixes(cluster.Spec.PodSubnetIPv6, cluster.Spec.Network.ManagementIPv6CIDR); len(own) == 2 {
			routes6, err6 := podRoutes(nodes, n.name(), own[0], own[1])
			routes, err = append(routes, routes6...), errors.Join(err, err6)
		}
		return errors.Join(noted, err, netcfg.RoutePods(routes, state))
	})
}

// whenChanged does work in the background: at once, when an informer's objects
// change, and every so often. Its failure shows in the node's status.
func (n *node) whenChanged(ctx context.Context, informer cache.SharedIndexInformer, name string, work func() error) error {
	changed, err := kube.Changes(informer)
	if err != nil {
		return err
	}
	n.background.Go(func() {
		for said := ""; ; {
			if err := n.troubles.note(name, work()); err != nil && ctx.Err() == nil && err.Error() != said {
				said = err.Error()
				slog.Error("will try again", "what", name, "cause", err)
			}
			// A large cluster's Nodes change all the time.
			if retry.Sleep(ctx, time.Second) != nil {
				return
			}
			select {
			case <-ctx.Done():
				return
			case <-changed:
			case <-time.After(15 * time.Second):
			}
		}
	})
	return nil
}

// podRoutes returns those of one IP family. It also names the nodes that no route can reach.
func podRoutes(nodes []*corev1.Node, self string, pods, link netip.Prefix) (routes []netcfg.PodRoute, err error) {
	var elsewhere []string
	for _, node := range nodes {
		var subnet netip.Prefix
		var address netip.Addr
		for _, given := range prefixes(append([]string{node.Spec.PodCIDR}, node.Spec.PodCIDRs...)...) {
			if given.Addr().Is4() == pods.Addr().Is4() {
				subnet = given
			}
		}
		for _, given := range slices.Backward(node.Status.Addresses) {
			if a, err := netip.ParseAddr(given.Address); err == nil && given.Type == corev1.NodeInternalIP && a.Is4() == pods.Addr().Is4() {
				address = a
			}
		}
		switch {
		case node.Name == self || !subnet.IsValid() || !address.IsValid() || address == link.Addr():
		case !pods.Contains(subnet.Addr()) || subnet.Bits() < pods.Bits():
		case !link.Contains(address):
			elsewhere = append(elsewhere, node.Name)
		default:
			routes = append(routes, netcfg.PodRoute{Subnet: subnet.Masked(), Node: address})
		}
	}
	if slices.Sort(elsewhere); elsewhere != nil {
		err = fmt.Errorf("the built-in network needs all nodes in one subnet, and these are not in %s: %s", link.Masked(), strings.Join(elsewhere[:min(len(elsewhere), 5)], ", "))
	}
	return routes, err
}
