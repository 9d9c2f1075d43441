package kubeadm

import "monok8s.io/monok8s/kubeadm/state"

// Two Secrets in kube-system hand the cluster's keys to a joining control plane.
const (
	// OfferedKeys is the request. While it exists, the control planes keep UploadedKeys up to date.
	OfferedKeys = "monok8s-join-key"
	// KeyOfOffer is the entry of OfferedKeys with which UploadedKeys is encrypted.
	KeyOfOffer   = "key"
	UploadedKeys = "kubeadm-certs"
)

// Join finds the cluster that a node is to join, and adds a control plane to its etcd. Setup runs kubeadm's phases.
type Join struct{ cluster Cluster }

// Progress says how far a node is with forming or joining its cluster.
type Progress struct {
	// Forms is set once the node has begun to form a cluster.
	Forms bool
	// Joins is set once a cluster has admitted the node.
	Joins bool
	// Found is set once the node has seen a cluster at its endpoint.
	Found bool
	// NeedsDiscovery is set until the phases that depend on Discover are done.
	NeedsDiscovery bool
}

// Progress reads the node's progress from the journal.
func (j Join) Progress() (Progress, error) {
	record, err := j.cluster.journal().Load()
	last := state.PhaseKubeletStart
	if j.cluster.IsWorker() {
		last = state.PhaseKubeletFinalize
	}
	return Progress{
		Forms:          record.Identity != nil && !record.Joins,
		Joins:          record.Joins,
		Found:          record.Found != "" && record.Found == j.cluster.Spec.APIServerEndpoint,
		NeedsDiscovery: !record.IsDone(last),
	}, err
}

// MarkFound records that a cluster exists at the endpoint, so that the node never forms one there.
func (j Join) MarkFound() error {
	return j.cluster.journal().Update(func(r *state.Record) { r.Found = j.cluster.Spec.APIServerEndpoint })
}
