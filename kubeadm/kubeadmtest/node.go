package kubeadmtest

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/state"
)

// Node is one machine's programs.
//
// Fail and FailOn see each call that the node makes as a line, such as "kubeadm init phase certs all",
// "etcdutl snapshot restore", "etcd MemberAdd" or "stop kube-apiserver".
type Node struct {
	Root state.Root

	cluster    *Cluster
	kubelet    *kubelet
	pods       map[string]*pod
	bootID     string
	etcdFrozen bool

	calls, said []string
	faults      map[string]error
	check       func(call string) error
}

// Tools returns the node's fakes.
func (n *Node) Tools() kubeadm.Tools {
	return kubeadm.Tools{Run: n.run, Etcd: etcdClient{n}, Connect: n.cluster.connect}
}

// Fail has the node ask check before each call. An error fails the call, which then does nothing. check may block,
// and may use the node. Fail(nil) ends that.
func (n *Node) Fail(check func(call string) error) {
	defer n.cluster.enter()()
	n.check = check
}

// FailOn makes each call that contains text fail. A nil error ends that.
func (n *Node) FailOn(text string, err error) {
	defer n.cluster.enter()()
	n.faults[text] = err
}

// Calls returns the runs of kubeadm and etcdutl since it was last called.
func (n *Node) Calls() []string {
	defer n.cluster.enter()()
	calls := n.calls
	n.calls = nil
	return calls
}

// SetBootID sets what the next kubelet reports.
func (n *Node) SetBootID(id string) {
	defer n.cluster.enter()()
	n.bootID = id
}

// PowerOff ends the kubelet and all pods. The Node object stays as it is.
func (n *Node) PowerOff() {
	defer n.cluster.enter()()
	n.kubelet, n.etcdFrozen = nil, false
	clear(n.pods)
}

// fault returns the error that the test has chosen for a call. It takes the lock.
func (n *Node) fault(ctx context.Context, call string) (err error) {
	n.cluster.mu.Lock()
	check := n.check
	for text, fault := range n.faults {
		if fault != nil && strings.Contains(call, text) {
			err = fault
		}
	}
	n.cluster.mu.Unlock()
	if err == nil && check != nil {
		err = check(call)
	}
	if err == nil {
		err = ctx.Err()
	}
	return err
}

// run runs kubeadm or etcdutl. It takes the lock.
func (n *Node) run(ctx context.Context, c command.Command) ([]byte, error) {
	program, words := filepath.Base(c.Name), c.Args
	namesFile := func(word string) bool { return word == "--config" || filepath.IsAbs(word) }
	if i := slices.IndexFunc(words, namesFile); i >= 0 {
		words = words[:i]
	}
	call := program + " " + strings.Join(words, " ")
	n.cluster.mu.Lock()
	n.calls = append(n.calls, call)
	n.cluster.mu.Unlock()
	if err := n.fault(ctx, call); err != nil {
		return nil, err
	}
	defer n.cluster.enter()()
	switch program {
	case "kubeadm":
		return nil, runKubeadm(ctx, n, words, c)
	case "etcdutl":
		if c.Args[1] == "status" {
			return []byte(`{"revision": 500}`), nil
		}
		return nil, n.cluster.restoreSnapshot(c.Args)
	}
	return nil, fmt.Errorf("kubeadmtest has no program %s", program)
}

// flag returns the value of "--name=value" or "--name value", or "".
func flag(args []string, name string) string {
	for i, arg := range args {
		if value, found := strings.CutPrefix(arg, "--"+name+"="); found {
			return value
		} else if arg == "--"+name && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
}
