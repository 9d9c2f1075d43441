//go:build e2e && soak

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

// invite returns the monok8s.yaml of ctl join-config.
func (g *group) invite(t *testing.T, node *nstest.Node, role string) string {
	gateway := g.network.Gateway().Addr().String()
	text, err := g.ctl("join-config", "--role", role, "--for", g.describe(node), "--gateway", gateway)
	require.NoError(t, err)
	return text
}

// configure switches a node off, changes the files on its boot partition, and switches it on.
func configure(t *testing.T, node *nstest.Node, yaml, env string) {
	node.PowerCut()
	require.NoError(t, disk.ReplaceConfig(node.DiskPath(), []disk.File{
		{Name: "monok8s.yaml", Data: []byte(yaml)}, {Name: "cluster.env", Data: []byte(inNamespaces + env)},
	}))
	node.PowerOn()
}

func reinstall(t *testing.T, node *nstest.Node, release qemutest.Release, flags ...string) {
	node.PowerCut()
	require.NoError(t, os.RemoveAll(node.DiskPath()))
	node.Install(release, flags...)
}

func TestSoakMembersOneGrowsToThree(t *testing.T) {
	release := firstRelease(t)
	t.Parallel()
	g := newGroup(t, 3)
	first, second, third := g.nodes[0], g.nodes[1], g.nodes[2]
	configs := map[*nstest.Node]string{
		first: "spec: {serviceSubnet: 10.112.0.0/16, network: {hostname: node-1, managementCIDR: 192.0.2.11/24}}",
	}
	takeKubeconfig := func(t *testing.T) {
		first.WaitForReady()
		require.NoError(t, os.MkdirAll(g.dir, 0o700))
		require.NoError(t, os.WriteFile(g.kubeconfig, []byte(first.Shell("ctl kubeconfig")), 0o600))
	}
	for _, node := range g.nodes {
		node.Install(release)
	}
	configure(t, first, configs[first], "")
	takeKubeconfig(t)
	g.awaitLeaders("monok8s-without-election_node-1")

	g.network.Case("a second control plane joins a cluster with no endpoint, once its hash is right", func(t *testing.T) {
		configs[second] = g.invite(t, second, "control-plane")
		configure(t, second, configs[second], "MKS_DISCOVERY_TOKEN_CA_CERT_HASH=sha256:"+strings.Repeat("0", 64))
		awaitConsole(second, "FAIL  WaitForExistingClusterIfNeeded: spec.discoveryTokenCACertHash: ")
		configure(t, second, configs[second], "")
		g.awaitReady(first, second)
		g.awaitMembers(second, first, second)
		g.awaitLeaders("node-")
		assert.NotContains(t, first.Shell("cat /proc/$(pidof kube-controller-manager)/cmdline"), "--leader-elect=false")
	})

	g.network.Case("the cluster takes a virtual IP, and a third joins through it", func(t *testing.T) {
		for _, node := range []*nstest.Node{first, second} {
			configure(t, node, configs[node], "MKS_VIRTUAL_IP="+virtualIP+"\nMKS_API_SERVER_ENDPOINT=\n")
			awaitConsole(node, "The cluster is now reached at "+virtualIP)
			node.WaitForReady()
		}
		takeKubeconfig(t)
		configure(t, third, g.invite(t, third, "control-plane"), "")
		g.awaitReady(g.nodes...)
		g.awaitMembers(third, g.nodes...)
	})

	g.network.Case("it serves without the node that formed it", func(t *testing.T) {
		first.PowerCut()
		g.k.machine = second
		g.awaitHolder(first)
		g.k.awaitOutput("ok", "get", "--raw", "/readyz")
		g.k.run(t, "", "taint", "node", first.Name, "off:NoExecute")
		g.k.awaitPage("first", "web")
		_, err := second.Try("ctl etcd restore /etc/passwd")
		assert.ErrorContains(t, err, "etcd's member at "+third.Address.String()+" is running")
	})

	g.network.Case("without a quorum, the doctor names the members that are down", func(*testing.T) {
		third.PowerCut()
		awaitCause(second, "etcd", "it has no quorum: of 3 members, these are down: node-1, node-3")
		second.PowerCycle()
		awaitCause(second, "etcd", "it has no quorum: of 3 members, these are down: ")
	})
}

func TestSoakMembersComeAndGo(t *testing.T) {
	r := buildReleases(t)
	revised := revisedRelease(t)
	t.Parallel()
	g := bootGroup(t, r.old, 1)
	first, second, third, worker := g.nodes[0], g.nodes[1], g.nodes[2], g.nodes[3]
	spare := g.network.Blank(t, 5)
	g.k.machine = worker
	formed, checkWrites := g.k.clusterID(t), keepWriting(t, &g.k, g.client)

	g.network.Case("a partition cuts off the holder of the virtual IP, and it moves", func(t *testing.T) {
		g.checkPartitionOfHolder(t, first, second, third)
	})

	g.network.Case("the first control plane is installed afresh with its first config, and joins", func(t *testing.T) {
		reinstall(t, first, r.old, "--config", filepath.Join(g.dir, first.Name))
		first.PowerOn()
		awaitConsole(first, "exists, so this node joins it")
		g.awaitReady(g.nodes...)
		g.awaitMembers(first, first, second, third)
		assert.Equal(t, formed, first.Shell("kubectl --kubeconfig /etc/kubernetes/admin.conf "+
			"--server https://"+first.Address.String()+":6443 get namespace kube-system -o jsonpath={.metadata.uid}"))
	})

	g.network.Case("a control plane is destroyed, removed and replaced", func(t *testing.T) {
		_, err := g.ctl("node", "remove", second.Name)
		require.ErrorContains(t, err, "is Ready")
		second.PowerCut()
		g.awaitHolder(second)
		g.awaitUnreachable(second)
		spare.Install(r.old)
		configure(t, spare, g.invite(t, spare, "control-plane"), "")
		awaitConsole(spare, "its member node-2 is down; bring it back, or run: ctl node remove node-2")
		out, err := g.ctl("node", "remove", second.Name)
		require.NoError(t, err)
		assert.Contains(t, out, "out of etcd")
		g.nodes = []*nstest.Node{first, third, worker, spare}
		g.awaitReady(g.nodes...)
		g.awaitMembers(spare, first, third, spare)
	})

	g.network.Case("a worker whose certificate is lost joins again", func(*testing.T) {
		worker.Shell(": >/var/lib/kubelet/pki/kubelet-client-current.pem; sync -f /data")
		worker.PowerCycle()
		awaitConsole(worker, "so the node joins its cluster again")
		worker.WaitForReady()
	})

	g.network.Case("an upgrade by hand asks for a turn, and a worker gets none past the API server", func(t *testing.T) {
		apply := func(release qemutest.Release) {
			assert.Contains(t, worker.Shell(applyLine(t, g.network, release)), "gives it a turn")
		}
		apply(r.next)
		refused := worker.WaitUntil(func(s status.Report) bool { return strings.Contains(s.Upgrade, "got no turn") })
		assert.Contains(t, refused.Upgrade, "past the API server's "+r.old.Version)
		apply(revised)
		g.k.awaitOutput("true", "get", "node", worker.Name, "-o", "jsonpath={.spec.unschedulable}")
		worker.WaitUntil(func(s status.Report) bool { return s.Version == revised.Version && !s.Trial })
		g.awaitReady(g.nodes...)
		assert.Equal(t, formed, g.k.clusterID(t))
		checkWrites(t)
	})
}

// awaitLeaders waits until the holders of the controller manager's and the scheduler's Leases start with a prefix. A
// leader's name is that of its host, an underscore and a random ID.
func (g *group) awaitLeaders(prefix string) {
	for _, lease := range kubeadm.ElectedPods {
		awaitObject(g.k, "--namespace=kube-system lease/"+lease, func(l coordinationv1.Lease) error {
			if holder := l.Spec.HolderIdentity; holder == nil || !strings.HasPrefix(*holder, prefix) {
				return fmt.Errorf("the Lease %s is %s", lease, l.Spec.String())
			}
			return nil
		})
	}
}
