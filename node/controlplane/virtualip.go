//go:build linux

package controlplane

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/election"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
)

const (
	taskVirtualIP  = "the virtual IP"
	virtualIPLease = "monok8s-virtual-ip"
	virtualIPUser  = "monok8s:virtual-ip"
	// virtualIPTerm is how long the address stays with a holder that has stopped renewing the Lease.
	virtualIPTerm = 6 * time.Second
)

// VirtualIP holds the cluster's virtual IP while this node has its Lease. Each control plane renews the Lease through
// its own API server, so it holds the address only while that works and etcd has a quorum.
type VirtualIP struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	Link    func() netcfg.State
	// Hold keeps the address on the link until its context ends.
	Hold func(ctx context.Context, link netcfg.State, address netip.Addr, renewEvery time.Duration) error
}

// Wanted reports whether this node is a control plane whose config has a virtual IP.
func (v *VirtualIP) Wanted() bool { return v.Host.Spec().VirtualIP != "" && !v.Host.IsWorker() }

// Share is the step that enters the election for the address.
func (v *VirtualIP) Share(context.Context) error {
	cluster := v.Cluster()
	address, term := netip.MustParseAddr(cluster.Spec.VirtualIP), cluster.Timeout(virtualIPTerm)
	if err := netcfg.CheckVirtualIP(v.Link(), address); err != nil {
		return fmt.Errorf("spec.virtualIP: %w", err)
	}
	// kubeadm needs the address to set up RBAC, and a busy API server lets this group go first.
	client, err := cluster.API().As(virtualIPUser, "system:masters")
	if err != nil {
		return err
	}
	candidate := election.Candidate{
		Leases: client.Leases(metav1.NamespaceSystem), Lease: virtualIPLease, Name: cluster.Spec.NodeName, Duration: term,
		Fit: func(ctx context.Context) bool {
			_, err := client.Get(ctx, "/readyz")
			return err == nil
		},
		// The address leaves a node before an upgrade stops its API server.
		Rank: func() int {
			if v.Host.UpgradeUnderWay() {
				return 0
			}
			return 1
		},
		// A full etcd refuses every renewal, and users need the address to delete what fills it.
		Fallback: func(ctx context.Context) bool {
			usage, err := cluster.Etcd().OwnUsage(ctx)
			return err == nil && usage.Full() && usage.Leader
		},
		Report: kubeapi.ReportElection(v.Host, taskVirtualIP, virtualIPUser),
	}
	v.Host.Tasks.Start(taskVirtualIP, func(ctx context.Context) error {
		return candidate.Run(ctx, func(ctx context.Context) error {
			slog.Info("holding the virtual IP", "address", address)
			return v.Hold(ctx, v.Link(), address, term/6)
		})
	})
	return nil
}
