package state

import (
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/version"
)

// The names of phases in a Record. Most are those of `kubeadm init`.
const (
	PhasePreflight        = "preflight"
	PhaseCerts            = "certs"
	PhaseKubeconfig       = "kubeconfig"
	PhaseEtcd             = "etcd"
	PhaseControlPlane     = "control-plane"
	PhaseKubeletStart     = "kubelet-start"
	PhaseUploadConfig     = "upload-config"
	PhaseUploadCerts      = "upload-certs"
	PhaseMarkControlPlane = "mark-control-plane"
	PhaseBootstrapToken   = "bootstrap-token"
	PhaseAddon            = "addon"
	PhaseKubeletFinalize  = "kubelet-finalize"

	// PhaseEtcdStarted is recorded before any client can have written to etcd.
	PhaseEtcdStarted = "etcd-started"
	// PhaseLoadBalancers is recorded once a control plane that runs pods has lost the label that keeps traffic away.
	PhaseLoadBalancers = "allow-load-balancers"
	// PhaseEtcdVotes is recorded once a joining member has been promoted.
	PhaseEtcdVotes = "etcd-votes"
)

// Record is the content of the Journal.
type Record struct {
	Identity *Identity `json:"identity,omitempty"`
	// Done lists the phases whose work is on the disk. A name may be followed by a space and a hash of its input.
	Done []string `json:"done,omitempty"`
	// Found is the endpoint of a cluster that the node has seen exist. The node never forms a cluster there.
	Found string `json:"found,omitempty"`
	// Joins is set once a cluster has admitted the node. Its phases are then those of `kubeadm join`.
	Joins bool `json:"joins,omitempty"`
	// Peers are the addresses of etcd's other members, when last seen.
	Peers []string `json:"peers,omitempty"`
	// Others says whether the cluster had other Nodes, when last seen.
	Others bool `json:"others,omitempty"`
	// MovedFrom lists the node's earlier addresses, until no file or object names them any more.
	MovedFrom []string `json:"movedFrom,omitempty"`
	// Install is a random ID that tells this installation from an earlier one of the same node.
	Install string `json:"install,omitempty"`
	// UpgradedTo is the Kubernetes version of the last committed upgrade of the control plane.
	UpgradedTo version.Version `json:"upgradedTo,omitzero"`
	// Change is a change of the control plane's settings that has begun, and has not reached the cluster's ConfigMap.
	Change Change `json:"change,omitzero"`
	// Undone is the last change of the control plane's settings, if the control plane didn't work with it.
	Undone UndoneChange `json:"undone,omitzero"`
	// Restores is etcd's revision after its last restore, in billions and rounded up. It rises with each restore.
	Restores int `json:"restores,omitempty"`
	// Restored is set by a restore of a backup, and cleared by Journal.AfterRestore.
	Restored bool `json:"restored,omitempty"`
}

// Change says how far a change of the control plane's settings has got.
type Change struct {
	Begun bool `json:"begun,omitempty"`
	// OfPatch is set if more than the API server's names changes.
	OfPatch bool `json:"ofPatch,omitempty"`
	// Works is set once the control plane has run with the new settings.
	Works bool `json:"works,omitempty"`
}

// UndoneChange names settings that are not tried again.
type UndoneChange struct {
	Hash   string `json:"hash"`
	Reason string `json:"reason"`
}

// IsDone reports whether Done has exactly that entry.
func (r Record) IsDone(entry string) bool { return slices.Contains(r.Done, entry) }

// MarkDone adds an entry to Done. It replaces any entry of the same phase, so that the phase runs again if its earlier
// input comes back.
func (r *Record) MarkDone(entry string) {
	r.Forget(PhaseOf(entry))
	r.Done = append(r.Done, entry)
}

// Forget removes phases from Done, so that they run again.
func (r *Record) Forget(phases ...string) {
	r.Done = slices.DeleteFunc(r.Done, func(entry string) bool { return slices.Contains(phases, PhaseOf(entry)) })
}

// PhaseOf returns an entry of Done without its hash.
func PhaseOf(entry string) string {
	phase, _, _ := strings.Cut(entry, " ")
	return phase
}

// EtcdHasData reports whether a client may have written to etcd. An old journal has only kubeadm's own phases.
func (r Record) EtcdHasData() bool { return r.IsDone(PhaseEtcdStarted) || r.IsDone(PhaseUploadConfig) }

func (r Record) hasOthers() bool { return r.Joins || r.Others || len(r.Peers) > 0 }
