//go:build linux

package node

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/election"
	"monok8s.io/monok8s/netcfg"
)

const (
	virtualIPLease = "monok8s-virtual-ip"
	// virtualIPTerm is how long the address stays with a holder that has gone silent.
	virtualIPTerm = 6 * time.Second
)

func (n *node) hasVirtualIP() bool {
	choice := n.config.Load()
	return choice != nil && choice.Config.Spec.VirtualIP != "" && !n.isWorker()
}

// shareVirtualIP holds the address while this node has its Lease. Each control plane
// renews that through its own API server, and so only while that works and etcd has a quorum.
func (n *node) shareVirtualIP(ctx context.Context) error {
	address, term := netip.MustParseAddr(n.spec().VirtualIP), n.patience(virtualIPTerm)
	if err := netcfg.CheckVirtualIP(*n.network.Load(), address); err != nil {
		return fmt.Errorf("spec.virtualIP: %w", err)
	}
	// kubeadm needs the address to set up RBAC, and a busy API server lets this group go first.
	client, err := n.cluster.Load().API().As("monok8s:virtual-ip", "system:masters")
	if err != nil {
		return err
	}
	candidate := election.Candidate{
		Leases: client.Leases(metav1.NamespaceSystem), Lease: virtualIPLease, Name: n.name(), Duration: term,
		Fit: func(ctx context.Context) bool {
			_, err := client.Get(ctx, "/readyz")
			return err == nil
		},
		// The address leaves a node before an upgrade stops its API server.
		Rank: func() int {
			if n.upgradeUnderWay() {
				return 0
			}
			return 1
		},
	}
	n.keep(ctx, "virtual IP", func() error {
		return n.troubles.note("the virtual IP", candidate.Run(ctx, func(ctx context.Context) error {
			slog.Info("holding the virtual IP", "address", address)
			_ = n.troubles.note("the virtual IP", nil)
			return netcfg.HoldVirtualIP(ctx, *n.network.Load(), address, term/6)
		}))
	})
	return nil
}
