package kubeadm

import (
	"crypto/rand"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"monok8s.io/monok8s/internal/journal"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
)

// ClusterFormat is the version of what a member of a cluster keeps in its journal.
const ClusterFormat = 1

// record is the journal of forming or joining the cluster.
type record struct {
	Identity *Identity `json:"identity,omitempty"`
	// Done names the phases whose work is on the disk.
	Done []string `json:"done,omitempty"`
	// Found is the endpoint of a cluster that the node has seen exist, and so never forms.
	// Joins says that it has been let in: its phases are those of joining.
	Found string `json:"found,omitempty"`
	Joins bool   `json:"joins,omitempty"`
	// Peers are the addresses of etcd's other members, when last seen.
	Peers []string `json:"peers,omitempty"`
	// Others says that the cluster had other Nodes, when last seen.
	Others bool `json:"others,omitempty"`
	// MovedFrom are the node's earlier addresses, until nothing names them any more.
	MovedFrom []string `json:"movedFrom,omitempty"`
	// Install is random, and tells this disk from an earlier one of the same node.
	Install string `json:"install,omitempty"`
	// UpgradedTo is the Kubernetes of the last upgrade of the control plane that was committed.
	UpgradedTo version.Version `json:"upgradedTo,omitzero"`
	// Restores counts those of etcd. Restored is set from one by hand until upgrades are paused.
	Restores int  `json:"restores,omitempty"`
	Restored bool `json:"restored,omitempty"`
}

// etcdHasData allows for a journal that has only kubeadm's own phases.
func (r record) etcdHasData() bool {
	return slices.Contains(r.Done, etcdStarted) || slices.Contains(r.Done, "upload-config")
}

// journalWriter is held for each change. Only the agent makes any.
var journalWriter sync.Mutex

func (c Cluster) updateJournal(change func(*record)) error {
	journalWriter.Lock()
	defer journalWriter.Unlock()
	r, err := journalAt(c.Root).Load()
	if err != nil {
		return err
	}
	blank := r.Identity == nil
	if change(&r); blank && r.Identity != nil {
		r.Install = rand.Text()
	}
	return journalAt(c.Root).Save(r)
}

// forget has phases run again.
func (c Cluster) forget(names ...string) error {
	return c.updateJournal(func(r *record) { r.forget(names...) })
}

func (r *record) forget(names ...string) {
	r.Done = slices.DeleteFunc(r.Done, func(done string) bool { return slices.Contains(names, phaseOf(done)) })
}

func phaseOf(journalName string) string { return strings.Fields(journalName)[0] }

func journalAt(root string) journal.File[record] {
	return journal.File[record]{Path: filepath.Join(root, paths.Journals, "kubeadm")}
}

// HasOthers reports whether the node has joined a cluster, or was not alone in its own when it last looked.
func (c Cluster) HasOthers() bool {
	r, _ := journalAt(c.Root).Load() // Without a journal there is no cluster.
	return r.Joins || r.Others || len(r.Peers) > 0
}

// NoteOthers keeps whether the cluster has other Nodes, for when it can't be asked.
func (c Cluster) NoteOthers(others bool) error {
	if r, err := journalAt(c.Root).Load(); err != nil || r.Others == others {
		return err
	}
	return c.updateJournal(func(r *record) { r.Others = others })
}

// InstallID is empty on a node that a release without one has set up.
func (c Cluster) InstallID() string {
	r, _ := journalAt(c.Root).Load() // Without a journal there is none.
	return r.Install
}

// KnownPeers returns what NotePeers has kept.
func (c Cluster) KnownPeers() []string {
	r, _ := journalAt(c.Root).Load() // Without a journal there are none.
	return r.Peers
}

// NotePeers keeps the addresses of etcd's other members, for when it can't be asked.
func (c Cluster) NotePeers(peers []string) error {
	if r, err := journalAt(c.Root).Load(); err != nil || slices.Equal(r.Peers, peers) {
		return err
	}
	return c.updateJournal(func(r *record) { r.Peers = peers })
}
