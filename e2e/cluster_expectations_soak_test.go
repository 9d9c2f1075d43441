//go:build e2e && soak

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/status"
)

// busyboxPod runs a line of sh with the node's own BusyBox. The holes are its name, the line, more of its container and
// more of its spec. /out is the node's /var/NAME.
const busyboxPod = `{apiVersion: v1, kind: Pod, metadata: {name: %[1]s}, spec: {%[4]s
  containers: [{name: main, image: "registry.example.test/shop/site:1", command: [/busybox, sh, -c, %[2]q], %[3]s
    volumeMounts: [{name: b, mountPath: /busybox}, {name: out, mountPath: /out}, {name: zone, mountPath: /etc/localtime},
      {name: memory, mountPath: /memory}]}],
  volumes: [{name: b, hostPath: {path: /usr/bin/busybox}}, {name: zone, hostPath: {path: /etc/localtime, type: File}},
    {name: out, hostPath: {path: /var/%[1]s, type: DirectoryOrCreate}}, {name: memory, emptyDir: {medium: Memory}}]}}`

// runBusybox creates a busyboxPod. YAML that starts with a brace would be taken for JSON.
func (k kubectl) runBusybox(t *testing.T, name, script, container, spec string) {
	t.Helper()
	k.run(t, "---\n"+fmt.Sprintf(busyboxPod, name, script, container, spec), "apply", "-f", "-")
}

const slowSidecar = `terminationGracePeriodSeconds: 90,
  initContainers: [{name: sidecar, restartPolicy: Always, image: "registry.example.test/shop/site:1",
    command: [/busybox, sh, -c, "trap 'echo sidecar >>/out/order; exit' TERM; while :; do sleep 1; done"],
    volumeMounts: [{name: b, mountPath: /busybox}, {name: out, mountPath: /out}]}],`

const otherPodNetwork = paths.CNIConfig + "/05-other.conflist"

const leaveOtherPodNetwork = `echo '{"cniVersion": "1.0.0", "name": "other", "plugins": [{"type": "gone"}]}' >` +
	otherPodNetwork

func TestSoakLifeAsUsersOfKubernetesExpectIt(t *testing.T) {
	release := firstRelease(t)
	t.Parallel()
	c := bootLone(t, release)
	c.awaitSite("first")

	// verify connects to a port of the node as a client that trusts the cluster's CA.
	verify := func(t *testing.T, port, name string) {
		roots := x509.NewCertPool()
		require.True(t, roots.AppendCertsFromPEM([]byte(c.Shell("cat "+state.CACert))))
		c.Within(2*time.Minute, func() error {
			conn, err := c.network.Dial(t.Context(), "tcp", net.JoinHostPort(c.Address.String(), port))
			if err != nil {
				return err
			}
			defer conn.Close()
			return tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: name}).HandshakeContext(t.Context())
		})
	}

	c.Case("a monitor verifies the kubelet's certificate", func(t *testing.T) {
		verify(t, "10250", c.Address.String())
		verify(t, "10250", c.Name)
	})

	c.Case("the helpers for NFS and iSCSI run", func(t *testing.T) {
		assert.Contains(t, c.Shell("mount.nfs -V; iscsiadm --version; iscsid --version"), "iscsid version")
		assert.Contains(t, c.Shell("cat /etc/iscsi/initiatorname.iscsi"), "InitiatorName=iqn.")
		_, err := c.Try("mount -t nfs -o vers=4,retry=0 192.0.2.1:/export /mnt")
		assert.ErrorContains(t, err, "mount.nfs")
	})

	c.Case("a name is added to the API server, which keeps running", func(t *testing.T) {
		before := pidOf(t, c.Node, "kube-apiserver")
		changeSettings("{subjectAltNames: [shop.example.test]}", c.Node)
		verify(t, "6443", "shop.example.test")
		assert.Equal(t, before, pidOf(t, c.Node, "kube-apiserver"))
	})

	c.Case("a flag that stops the API server is undone", func(t *testing.T) {
		tryWrongFlag(c.Node)
		assert.NotContains(t, c.kubeadmConfig(t), "no-such-flag")
		patchConfig(c.Node, "{kubeadmPatch: null}")
		awaitWell(c.Node)
	})

	c.Case("a database gets its hook and its grace period at a reboot, and its sidecar stops last", func(t *testing.T) {
		const script = "trap 'echo term >>/out/order; sleep 45; echo clean >>/out/order; exit' TERM; while :; do sleep 1; done"
		const hook = `lifecycle: {preStop: {exec: {command: [/busybox, sh, -c, "echo hook >>/out/order"]}}},`
		c.k.runBusybox(t, "database", script, hook, slowSidecar)
		c.k.awaitOutput("true", "get", "pod/database", "-o", "jsonpath={.status.containerStatuses[0].ready}")
		c.Reboot("ctl reboot")
		c.WaitForReady()
		assert.Equal(t, []string{"hook", "term", "clean", "sidecar"}, strings.Fields(c.Shell("cat /var/database/order")))
		c.k.run(t, "", "delete", "pod/database", "--now")
	})

	c.Case("the file of a pod network that was removed is named, and is deleted from afar", func(*testing.T) {
		c.Shell(leaveOtherPodNetwork)
		awaitFault(c.Node, status.AreaPods, otherPodNetwork)
		awaitCause(c.Node, "pods", "a new pod doesn't start")
		c.Shell("ctl data delete --yes " + otherPodNetwork)
		awaitWell(c.Node)
	})

	c.Case("the pod network's own file comes back, after another network has renamed it", func(*testing.T) {
		c.Shell("mv " + netcfg.PodNetworkFile + " " + netcfg.PodNetworkFile + ".bak")
		awaitShell(c.Node, "conflist", "ls "+netcfg.PodNetworkFile)
		c.awaitSite("first")
	})

	c.Case("a node whose disk a pod has filled boots, serves its API, and is cleaned from afar", func(t *testing.T) {
		c.k.runBusybox(t, "hoarder", "while :; do dd if=/dev/zero bs=1M >>/out/hoard; sleep 0.1; done", "", "")
		awaitFault(c.Node, status.AreaDisk, "/var/hoarder")
		c.await("a full disk", func() bool { return strings.Contains(c.Console(), string(status.RoomReleased)) })
		c.Shell("sync -f /data")
		c.PowerCycle()
		c.WaitForReady()
		c.k.run(t, "", "create", "configmap", "while-full")
		// The pod may start again and take the released room. On a host without CAP_SYS_RESOURCE, ctl then can't use the
		// reserved blocks either, and needs the next piece.
		c.Within(5*time.Minute, func() error {
			_, err := c.Try(patchLine("{nodeLabels: {disk: full}}"))
			return err
		})
		assert.Regexp(t, `PATH\n.* /var/hoarder\n`, c.Shell("ctl data usage /var"))

		c.k.run(t, "", "delete", "pod/hoarder", "--now")
		c.Shell("ctl data delete --yes /var/hoarder")
		awaitWell(c.Node)
		awaitShell(c.Node, "3", "ls "+paths.SpareRoom)
	})
}

func TestSoakLifeWithMoreThingsLostOrUsedUp(t *testing.T) {
	release := firstRelease(t)
	t.Parallel()
	c := bootLone(t, release)
	c.awaitSite("first")

	c.Case("the API server's manifest is deleted", func(*testing.T) {
		c.Shell("rm " + state.Manifest(state.APIServerPod))
		awaitCause(c.Node, "api", "")
		c.Within(6*time.Minute, func() error {
			_, err := c.k.try("", "get", "namespace/default")
			return err
		})
		awaitWell(c.Node)
	})

	c.Case("the cluster's DNS is scaled to nothing", func(t *testing.T) {
		c.k.run(t, "", "-n", "kube-system", "scale", "deployment/coredns", "--replicas=0")
		awaitFault(c.Node, status.AreaPods, "can't resolve")
		c.k.run(t, "", "-n", "kube-system", "scale", "deployment/coredns", "--replicas=1")
		awaitWell(c.Node)
	})

	c.Case("a node without a free inode boots, serves its API, and is cleaned from afar", func(t *testing.T) {
		c.Shell("mkdir /var/crumbs; cd /var/crumbs; seq $(stat -f -c %d .) | xargs touch 2>/dev/null; sync -f /data")
		c.PowerCycle()
		c.WaitForReady()
		c.k.run(t, "", "create", "configmap", "without-inodes")
		awaitFault(c.Node, status.AreaDisk, "/var/crumbs")
		c.Shell("ctl data delete --yes /var/crumbs")
		awaitWell(c.Node)
	})
}
