package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
)

// These Secrets are in kube-system. While the first exists, the control planes keep
// the cluster's keys in the second, sealed with the first's KeyOfOffer.
const OfferedKeys, KeyOfOffer, UploadedKeys = "monok8s-join-key", "key", "kubeadm-certs"

// Standing is how far a node is with its cluster.
type Standing struct {
	// Forms is set once it has begun to form one, and Joins once it has been let into one.
	Forms, Joins bool
	// Found says that it has seen its cluster exist.
	Found bool
	// Discovers says that it has yet to finish what needs Discover.
	Discovers bool
}

// Standing reads it from the journal.
func (c Cluster) Standing() (Standing, error) {
	r, err := journalAt(c.Root).Load()
	last := kubeletPhase.name
	if c.IsWorker() {
		last = kubeletFinalized
	}
	return Standing{Forms: r.Identity != nil && !r.Joins, Joins: r.Joins, Found: r.Found != "" && r.Found == c.Spec.APIServerEndpoint, Discovers: !slices.Contains(r.Done, last)}, err
}

// NoteFound keeps the node from ever forming a cluster for this endpoint.
func (c Cluster) NoteFound() error {
	return c.updateJournal(func(r *record) { r.Found = c.Spec.APIServerEndpoint })
}

// joinPhases have the names of filePhases, since they leave the same files. JoinEtcd writes etcd's manifest.
func (c Cluster) joinPhases(r record) []phase {
	join := func(args string) func(context.Context) error {
		return func(ctx context.Context) error {
			return c.kubeadm(ctx, joinInput, nil, strings.Fields("join phase "+args)...)
		}
	}
	if c.IsWorker() {
		if slices.Contains(r.Done, kubeletFinalized) {
			return nil
		}
		return []phase{
			{name: preflightPhase.name, work: join("preflight")},
			// It leaves the token and the endpoint for the kubelet, so a corrected one runs it again.
			{name: kubeletPhase.name, work: join("kubelet-start"), leftovers: []string{caCert}, secret: c.Spec.BootstrapToken + c.Spec.APIServerEndpoint},
		}
	}
	return []phase{
		// That of a join would refuse a cluster that has no endpoint.
		preflightPhase,
		{name: "certs", leftovers: []string{pkiDir}, work: func(ctx context.Context) error {
			if err := c.writeKeys(); err != nil {
				return err
			}
			if c.Spec.ClusterKeys == "" {
				if err := join("control-plane-prepare download-certs")(ctx); err != nil {
					return fmt.Errorf("spec.controlPlaneCertKey doesn't open the keys that the cluster has on offer: %w", err)
				}
			}
			return join("control-plane-prepare certs")(ctx)
		}},
		{name: "kubeconfig", leftovers: kubeconfigLeftovers, work: func(ctx context.Context) error {
			if err := join("control-plane-prepare kubeconfig")(ctx); err != nil {
				return err
			}
			return c.run(ctx, phase{name: "kubeconfig", args: "kubelet"})
		}},
		{name: "control-plane", leftovers: controlPlaneLeftovers, work: join("control-plane-prepare control-plane")},
		kubeletPhase,
	}
}

// findPeers asks the cluster where its other control planes are.
func (c Cluster) findPeers(ctx context.Context) (peers []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Patience(20*time.Second))
	defer cancel()
	admin, err := c.adminAt(c.Spec.APIServerEndpoint)
	if err != nil {
		return nil, err
	}
	nodes, err := admin.Nodes().List(ctx, metav1.ListOptions{LabelSelector: kube.LabelControlPlane})
	if err != nil {
		return nil, c.explain(err)
	}
	for i := range nodes.Items {
		if address := kube.AddressOf(&nodes.Items[i]); address != "" && address != c.Spec.APIServerAdvertiseAddress {
			peers = append(peers, address)
		}
	}
	if peers == nil {
		return nil, errors.New("the cluster has no other control plane yet")
	}
	return peers, c.NotePeers(peers)
}
