package state

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/journal"
	"monok8s.io/monok8s/internal/paths"
)

// Journal records how far the node is with forming or joining its cluster, and what it last knew of that cluster.
type Journal struct{ file journal.File[Record] }

// Journal returns the node's journal, which need not exist yet.
func (r Root) Journal() Journal {
	return Journal{journal.File[Record]{Path: r.Path(paths.Journals + "/kubeadm")}}
}

// updating is held during each Update. A lock in memory is enough, as only the agent changes the journal.
var updating sync.Mutex

// Load returns the record. It is empty on a blank node.
func (j Journal) Load() (Record, error) { return j.file.Load() }

// Update durably changes the record.
func (j Journal) Update(change func(*Record)) error {
	updating.Lock()
	defer updating.Unlock()
	r, err := j.Load()
	if err != nil {
		return err
	}
	wasBlank := r.Identity == nil
	change(&r)
	if wasBlank && r.Identity != nil {
		r.Install = rand.Text()
	}
	return j.file.Save(r)
}

// Forget makes phases run again.
func (j Journal) Forget(phases ...string) error {
	return j.Update(func(r *Record) { r.Forget(phases...) })
}

// Identity returns the node's identity, or nil if the node hasn't begun to form or join a cluster.
func (j Journal) Identity() (*Identity, error) {
	r, err := j.Load()
	if r.Identity != nil {
		r.Identity.unfinished = !r.IsDone(PhaseKubeletFinalize)
	}
	return r.Identity, err
}

// InstallID returns Record.Install. It is empty on a node that an old release has set up.
func (j Journal) InstallID() string {
	r, _ := j.Load() // Without a journal there is no ID.
	return r.Install
}

// HasOthers reports whether the node has joined a cluster, or last saw other nodes in its own.
func (j Journal) HasOthers() bool {
	r, _ := j.Load() // Without a journal there is no cluster.
	return r.hasOthers()
}

// SetOthers records whether the cluster has other Nodes, for when the API is down.
func (j Journal) SetOthers(others bool) error {
	if r, err := j.Load(); err != nil || r.Others == others {
		return err
	}
	return j.Update(func(r *Record) { r.Others = others })
}

// Peers returns what SetPeers has recorded.
func (j Journal) Peers() []string {
	r, _ := j.Load() // Without a journal there are no peers.
	return r.Peers
}

// SetPeers records the addresses of etcd's other members, for when etcd is down.
func (j Journal) SetPeers(peers []string) error {
	if r, err := j.Load(); err != nil || slices.Equal(r.Peers, peers) {
		return err
	}
	return j.Update(func(r *Record) { r.Peers = peers })
}

// ChangeAddress records the node's new address, or says why its cluster can't follow. kubeadm.Setup then changes
// the files and the cluster's objects.
func (j Journal) ChangeAddress(address string) error {
	r, err := j.Load()
	if err != nil {
		return err
	}
	switch id := r.Identity; {
	case id == nil:
		return errors.New("the node has no cluster yet")
	case id.Role == v1alpha1.RoleWorker:
	case len(r.Peers) > 0:
		return fmt.Errorf("etcd's other members, at %s, know only the old one", strings.Join(r.Peers, " and "))
	case r.hasOthers():
		return errors.New("the cluster's other nodes know only the old one")
	case strings.HasPrefix(WithPort(id.Endpoint), id.Address+":"):
		return errors.New("the old one is the cluster's apiServerEndpoint")
	}
	return j.Update(func(r *Record) {
		earlier := append(r.MovedFrom, r.Identity.Address)
		r.MovedFrom = slices.DeleteFunc(earlier, func(old string) bool { return old == address })
		r.Identity.Address = address
	})
}

// AfterRestore runs work if a backup has been restored since work last succeeded.
func (j Journal) AfterRestore(work func() error) error {
	if r, err := j.Load(); err != nil || !r.Restored {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return j.Update(func(r *Record) { r.Restored = false })
}
