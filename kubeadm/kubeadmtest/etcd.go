package kubeadmtest

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/state"
)

const (
	databaseFile = "/member/snap/db"
	walFile      = "/member/wal/0000000000000000-0000000000000000.wal"
)

// etcdCluster is the state on which the members agree. A member's data folder holds only its ID.
type etcdCluster struct {
	etcdContent
	network *Cluster
	members []*etcdMember
	// live is how much of the quota of 100 bytes the objects take. With their history it is inUse.
	live, inUse, revision int64
	full                  bool
}

// etcdContent is what a snapshot holds.
type etcdContent struct {
	Data string
	// Format is the oldest version that can read the data. It rises once every member has run a later minor.
	Format version.Version
}

type etcdMember struct {
	cluster *etcdCluster
	id      uint64
	// name and version are empty until the member has started.
	name, peerURL string
	version       version.Version
	learner       bool
	size          int64
}

// EtcdData returns what SetEtcdData wrote, as the node's data folder has it. It is "" without a data folder.
func (n *Node) EtcdData() string {
	defer n.cluster.enter()()
	if m, err := n.storedMember(); err == nil {
		return m.cluster.Data
	}
	return ""
}

// SetEtcdData stands for a client's write. The node's etcd must work.
func (n *Node) SetEtcdData(data string) {
	defer n.cluster.enter()()
	if !n.etcdWorks() {
		n.cluster.t.Errorf("etcd can't store %q, because it doesn't work", data)
		return
	}
	n.etcdMember().cluster.Data = data
}

// FillEtcd makes the objects take some percent of etcd's quota. The space that they no longer take is given back only
// by a compaction and a defragmentation.
func (n *Node) FillEtcd(percent int64) {
	defer n.cluster.enter()()
	e := n.etcdMember().cluster
	e.live, e.inUse, e.full = percent, max(e.inUse, percent), e.full || percent >= 100
	e.revision++
	for _, m := range e.members {
		m.size = max(m.size, percent)
	}
}

// FreezeEtcd makes the node's etcd accept connections and answer nothing, or ends that.
func (n *Node) FreezeEtcd(frozen bool) {
	defer n.cluster.enter()()
	n.etcdFrozen = frozen
}

// etcdMember returns the member that runs on the node, or nil if that is stopped, frozen or removed.
func (n *Node) etcdMember() *etcdMember {
	if p := n.running(state.EtcdPod); p != nil && !n.etcdFrozen && slices.Contains(p.member.cluster.members, p.member) {
		return p.member
	}
	return nil
}

func (n *Node) etcdWorks() bool {
	m := n.etcdMember()
	return m != nil && !m.learner && m.cluster.hasQuorum()
}

func (m *etcdMember) runs() bool {
	return slices.ContainsFunc(m.cluster.network.nodes, func(n *Node) bool { return n.etcdMember() == m })
}

func (e *etcdCluster) hasQuorum() bool {
	voters, running := 0, 0
	for _, m := range e.members {
		if !m.learner {
			voters++
			if m.runs() {
				running++
			}
		}
	}
	return 2*running > voters
}

func (e *etcdCluster) add(peerURL string) *etcdMember {
	e.network.lastMember++
	m := &etcdMember{cluster: e, id: e.network.lastMember, peerURL: peerURL}
	e.members = append(e.members, m)
	return m
}

func (c *Cluster) newEtcd(content etcdContent) *etcdCluster {
	e := &etcdCluster{etcdContent: content, network: c}
	c.etcds = append(c.etcds, e)
	return e
}

func (c *Cluster) findMember(matches func(*etcdMember) bool) (*etcdMember, error) {
	for _, e := range c.etcds {
		if i := slices.IndexFunc(e.members, matches); i >= 0 {
			return e.members[i], nil
		}
	}
	return nil, errors.New("the cluster has no such member")
}

func (n *Node) storedMember() (*etcdMember, error) {
	var id uint64
	if err := json.Unmarshal(n.read(state.EtcdDir+databaseFile), &id); err != nil {
		return nil, errors.New("its database is damaged")
	}
	return n.cluster.findMember(func(m *etcdMember) bool { return m.id == id })
}

func (m *etcdMember) writeDataFolder(dir string) error {
	return errors.Join(writeFile(dir+databaseFile, toJSON(m.id)), writeFile(dir+walFile, []byte("log")))
}

// startEtcd returns the member that a pod runs as. Like etcd, it reads the initial- flags only if it has no data.
func (n *Node) startEtcd(p *pod) (m *etcdMember, err error) {
	own, err := state.ImageVersion(p.Image)
	if err != nil {
		return nil, err
	}
	switch peerURL := p.flag("initial-advertise-peer-urls"); {
	case len(n.read(state.EtcdDir+databaseFile)) > 0:
		m, err = n.storedMember()
	case p.flag("initial-cluster-state") == "existing":
		m, err = n.cluster.findMember(func(m *etcdMember) bool { return m.peerURL == peerURL && m.name == "" })
	default:
		m = n.cluster.newEtcd(etcdContent{Format: own}).add(peerURL)
	}
	if err != nil {
		return nil, err
	}
	e := m.cluster
	if own.Minor < e.Format.Minor {
		return nil, fmt.Errorf("etcd %s can't read the data of %s", own, e.Format)
	}
	m.name, m.version = p.flag("name"), own
	if !slices.ContainsFunc(e.members, func(m *etcdMember) bool { return m.version.Minor < own.Minor }) {
		e.Format = own
	}
	return m, m.writeDataFolder(n.Root.Path(state.EtcdDir))
}

// snapshot returns the database and its checksum.
func (e *etcdCluster) snapshot() [][]byte {
	database := toJSON(e.etcdContent)
	sum := sha256.Sum256(database)
	return [][]byte{database, sum[:]}
}

// restoreSnapshot is `etcdutl snapshot restore FILE`.
func (c *Cluster) restoreSnapshot(args []string) error {
	snapshot, err := os.ReadFile(args[2])
	if err != nil {
		return err
	}
	var content etcdContent
	if json.Unmarshal(snapshot[:max(0, len(snapshot)-sha256.Size)], &content) != nil {
		return errors.New("the snapshot is damaged")
	}
	m := c.newEtcd(content).add(flag(args, "initial-advertise-peer-urls"))
	m.name = flag(args, "name")
	return m.writeDataFolder(flag(args, "data-dir"))
}
