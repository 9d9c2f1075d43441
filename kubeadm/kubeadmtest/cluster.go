// Package kubeadmtest has fakes of all that kubeadm.Tools reach: kubeadm, etcdutl, the kubelet, etcd and the API
// server. They read and write a node's real files under a temporary root, so the real steps can run in a unit test.
//
// The fakes open no socket and start no goroutine. Each call first brings every kubelet and pod up to date with the
// files, so nothing takes time, and a test under testing/synctest can sleep for years.
//
// The API's objects are not kept in the fake etcd, so a restore leaves them as they are. Node.SetEtcdData stands for
// a write that a snapshot holds.
package kubeadmtest

import (
	"slices"
	"sync"
	"testing"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/testkit/fakeapi"
	"monok8s.io/monok8s/kubeadm/state"
)

// Cluster is a network of nodes that share one API. It is safe for concurrent use.
type Cluster struct {
	// API holds the objects. Its own Client works even while no node runs an API server.
	API *fakeapi.Server

	t      testing.TB
	client *kube.Client
	// mu guards the fields below and those of every Node. Unexported methods need it held, unless they take it.
	mu     sync.Mutex
	nodes  []*Node
	broken map[string]bool
	// etcds has each etcd cluster that was ever started or restored, oldest first.
	etcds         []*etcdCluster
	lastMember    uint64
	podSubnets    int
	adminsUnbound bool
}

// NewCluster returns a network without nodes.
func NewCluster(t testing.TB) *Cluster {
	api := fakeapi.New()
	return &Cluster{API: api, t: t, client: api.Client(), broken: map[string]bool{}}
}

// AddNode adds a blank node whose files are under root.
func (c *Cluster) AddNode(root state.Root) *Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := &Node{Root: root, cluster: c, pods: map[string]*pod{}, faults: map[string]error{}}
	c.nodes = append(c.nodes, n)
	return n
}

// BreakImage makes each pod of that image crash from its next start on. Calling the result ends that.
func (c *Cluster) BreakImage(ref string) (fix func()) {
	set := func(broken bool) {
		defer c.enter()()
		c.broken[ref] = broken
	}
	set(true)
	return func() { set(false) }
}

// EtcdMembers returns the sorted names of the newest etcd cluster's members. A learner's ends in " (learner)".
func (c *Cluster) EtcdMembers() (names []string) {
	defer c.enter()()
	if len(c.etcds) == 0 {
		return nil
	}
	for _, m := range c.etcds[len(c.etcds)-1].members {
		if m.learner {
			names = append(names, m.name+" (learner)")
		} else {
			names = append(names, m.name)
		}
	}
	slices.Sort(names)
	return names
}

// enter takes the lock and lets the nodes catch up with their files. It returns the unlock function.
func (c *Cluster) enter() (leave func()) {
	c.mu.Lock()
	c.settle()
	return c.mu.Unlock
}

func (c *Cluster) settle() {
	for _, n := range c.nodes {
		n.syncPods()
	}
	for _, n := range c.nodes {
		if m := n.etcdMember(); m != nil && m.cluster.hasQuorum() {
			n.pods[state.EtcdPod].hadQuorum = true
		}
	}
	for _, n := range c.nodes {
		if n.kubelet != nil {
			n.kubelet.syncNode()
		}
	}
}

// nodeAt returns the node whose static pod listens at an address, or nil.
func (c *Cluster) nodeAt(name, address string) *Node {
	for _, n := range c.nodes {
		if p := n.running(name); p != nil && p.address() == address {
			return n
		}
	}
	return nil
}
