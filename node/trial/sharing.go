//go:build linux

package trial

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/upgrade/share"
)

// Sharing keeps the list of the node's neighbours, and serves its releases to them. A node without any opens no port.
type Sharing struct {
	Site   share.Site
	Nodes  *kubeapi.Nodes
	Subnet func() netip.Prefix
	Serve  func(ctx context.Context, task, address string, handler http.Handler, secure *tls.Config) error

	// address is where the node serves, or "".
	address string
}

// Start is the step that starts following the cluster's nodes.
func (s *Sharing) Start(context.Context) error {
	return s.Nodes.Follow("sharing releases with the neighbours", func(ctx context.Context) error {
		neighbours, address := neighboursAmong(s.Nodes.All(), s.Site.NodeName(), s.Subnet()), ""
		s.Site.SetNeighbours(neighbours)
		if len(neighbours) > 0 {
			address = fmt.Sprint(":", share.Port)
		}
		if address == s.address {
			return nil
		}
		err := s.Serve(ctx, "serving releases", address, s.Site.Handler(), s.Site.ServerTLS())
		if err == nil {
			s.address = address
		}
		return err
	})
}

// neighboursAmong returns the other nodes in the subnet, in the order in which a rollout lets them download. A node in
// another subnet may be beyond the uplink.
func neighboursAmong(nodes []*corev1.Node, own string, subnet netip.Prefix) []share.Neighbour {
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	var controlPlanes, workers []share.Neighbour
	for _, node := range nodes {
		address := kube.AddressIn(node, true)
		neighbour := share.Neighbour{Name: node.Name, Address: netip.AddrPortFrom(address, share.Port).String()}
		switch {
		case node.Name == own || !subnet.Contains(address):
		case kube.IsControlPlane(node):
			controlPlanes = append(controlPlanes, neighbour)
		default:
			workers = append(workers, neighbour)
		}
	}
	return append(controlPlanes, workers...)
}
