//go:build e2e

package e2e

import (
	"crypto/x509"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/qemu/qemutest"
)

// damageFiles leaves files as power cuts have been known to.
const damageFiles = `cd /etc/kubernetes
: >manifests/kube-apiserver.yaml; rm manifests/etcd.yaml; truncate -s 1500 manifests/kube-scheduler.yaml
: >kubelet.conf; head -c 4096 /dev/zero >admin.conf; cp pki/etcd/peer.key pki/apiserver.key
cd /var/lib/kubelet
: >cpu_manager_state; : >pki/kubelet-client-current.pem; : >pki/kubelet.crt
truncate -s 0 /var/lib/monok8s/kubelet/*.yaml
sync -f /data`

// checkFilesWereRepaired checks that this boot has logged the repair of what damageFiles did.
func (c *lone) checkFilesWereRepaired(t *testing.T) {
	for _, name := range []string{
		"kube-apiserver.yaml", "etcd.yaml", "kube-scheduler.yaml", "kubelet.conf", "admin.conf", "apiserver.key",
		"cpu_manager_state", "current.pem", "kubelet.crt",
	} {
		assert.True(t, c.logged("agent", name+", which was"), name)
	}
}

func (c *lone) checkPodsOutliveTheAgent(t *testing.T) {
	etcd, kubelet := pidOf(t, c.Node, "etcd"), pidOf(t, c.Node, "kubelet")
	signalAgent(t, c.Node, "KILL")
	c.awaitConsole("the agent ended")
	c.WaitForReady()
	assert.Equal(t, etcd, pidOf(t, c.Node, "etcd"))
	assert.NotEqual(t, kubelet, pidOf(t, c.Node, "kubelet"))
	assert.Positive(t, pidOf(t, c.Node, "containerd"))
}

// checkPartitionOfHolder cuts off the holder of the virtual IP until another has it, and then lets it back in.
func (g *group) checkPartitionOfHolder(t *testing.T, members ...*nstest.Node) {
	checkWrites := keepWriting(t, &g.k, g.client)
	holder := g.awaitHolder(nil)
	heal := holder.Partition()
	successor := g.awaitHolder(holder)
	g.awaitWrite()
	g.awaitMembersWithout(successor, holder, members...)
	heal()
	g.awaitMembers(successor, members...)
	g.awaitHolder(nil)
	checkWrites(t)
}

// restoreOnBlankDisk takes a backup, destroys the node's disk, and installs a release with that backup.
func (c *lone) restoreOnBlankDisk(t *testing.T, release qemutest.Release) {
	c.Shell("ctl etcd snapshot /tmp/backup")
	backup, err := os.ReadFile(c.Path("/tmp/backup"))
	require.NoError(t, err)
	c.PowerCut()
	require.NoError(t, os.Remove(c.DiskPath()))
	c.Install(release, "--restore", writeTemp(t, "backup", string(backup)))
	c.PowerOn()
	c.WaitForReady()
}

// ageCertificates makes a control plane's certificates so many days old, if their names contain some text.
func ageCertificates(t *testing.T, node *nstest.Node, days int, text string) {
	root, then := state.Root(node.Path("")), time.Now().AddDate(0, 0, -days)
	require.NotEmpty(t, pki.Certificates(root))
	for _, cert := range pki.Certificates(root) {
		if !cert.IsCA && cert.Name() != "kubelet" && strings.Contains(cert.Name(), text) {
			require.NoError(t, pki.Renew(root, cert, then, func(c *x509.Certificate) { c.NotBefore = then }))
		}
	}
	require.NoError(t, kubeadm.Cluster{Root: root}.Repair().SaveGoodFiles())
}
