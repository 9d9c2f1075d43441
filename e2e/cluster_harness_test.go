//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/qemu/qemutest"
)

// lone is a cluster of one, and the operator's view of it.
type lone struct {
	*nstest.Node
	network *nstest.Network
	k       kubectl
}

// installLone returns one that is switched off.
func installLone(t *testing.T, release qemutest.Release) *lone {
	t.Helper()
	c := &lone{network: nstest.NewNetwork(t)}
	c.Node = c.network.Blank(t, 1)
	c.Install(release, "--config", c.Config())
	return c
}

func bootLone(t *testing.T, release qemutest.Release) *lone {
	t.Helper()
	c := installLone(t, release)
	c.PowerOn()
	c.connect(t)
	return c
}

// connect waits until the node is Ready, and takes its kubeconfig.
func (c *lone) connect(t *testing.T) {
	t.Helper()
	c.WaitForReady()
	c.takeKubeconfig(t)
}

func (c *lone) takeKubeconfig(t *testing.T) {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte(c.Shell("ctl kubeconfig")), 0o600))
	c.k = newKubectl(t, c, kubeconfig, c.network.Enter()...)
}

func (c *lone) order(t *testing.T, name string, release qemutest.Release) {
	t.Helper()
	c.k.order(t, name, release.Version, c.network.Serve(release.File(t)), release.Checksum(t))
}

// applyLine returns the command that upgrades a node by hand.
func applyLine(t *testing.T, network *nstest.Network, release qemutest.Release) string {
	return fmt.Sprintf("ctl upgrade apply %s --checksum %s", network.Serve(release.File(t)), release.Checksum(t))
}

func (c *lone) kubeadmConfig(t *testing.T) string {
	return c.k.get(t, "--namespace=kube-system configmap/kubeadm-config", ".data.ClusterConfiguration")
}

// has reports whether the node is on and has a file. To assert that a file is missing, list its folder.
func (c *lone) has(name string) bool {
	_, err := os.Stat(c.Path(name))
	return err == nil
}

func (c *lone) await(what string, holds func() bool) { await(c.Node, what, holds) }

func (c *lone) awaitConsole(text string) { awaitConsole(c.Node, text) }

func await(node *nstest.Node, what string, holds func() bool) {
	node.Eventually(func() error {
		// Checked often, because the caller may want to cut the power at this very moment.
		for range 100 {
			if holds() {
				return nil
			}
			time.Sleep(100 * time.Millisecond)
		}
		return fmt.Errorf("still waiting for %s", what)
	})
}

func awaitConsole(node *nstest.Node, text string) {
	await(node, text, func() bool { return strings.Contains(node.Console(), text) })
}

func (c *lone) awaitSite(edition string) { c.k.awaitPage(edition, "web") }

// awaitTag waits until the one pod of kube-system with a label is ready, and runs an image with that tag.
func (c *lone) awaitTag(label, tag string) {
	awaitObject(c.k, "pods --namespace=kube-system --selector="+label, func(pods corev1.PodList) error {
		if len(pods.Items) != 1 {
			return fmt.Errorf("%d pods have the label %s", len(pods.Items), label)
		}
		pod := pods.Items[0]
		if image := pod.Spec.Containers[0].Image; !strings.Contains(image, ":"+tag) || !isReady(pod) {
			return fmt.Errorf("%s is not ready, or its image %s is not %s", pod.Name, image, tag)
		}
		return nil
	})
}

// clusterID returns something that only a new cluster changes.
func (k kubectl) clusterID(t *testing.T) string {
	return k.get(t, "namespace/kube-system", ".metadata.uid")
}

// pidsScript returns a shell command that prints the process IDs of some programs. Unlike pidof, it leaves out a child
// that has been forked and has yet to run another program.
func pidsScript(programs string) string {
	return `(all=$(busybox pidof ` + programs + `) || exit; for pid in $all; do ` +
		`read -r _ _ _ parent _ 2>/dev/null </proc/$pid/stat || continue; ` +
		`case " $all " in (*" $parent "*) ;; (*) echo $pid;; esac; done)`
}

// pidOf returns the process ID of a program that must be running once.
func pidOf(t *testing.T, node *nstest.Node, program string) int64 {
	t.Helper()
	return number(t, node.Shell(pidsScript(program)))
}

// signalAgent sends a signal to the node's agent, which is the kubelet's parent.
func signalAgent(t *testing.T, node *nstest.Node, signal string) {
	t.Helper()
	node.Shell(fmt.Sprintf("kill -%s $(cut -d' ' -f4 /proc/%d/stat)", signal, pidOf(t, node, "kubelet")))
}

func number(t *testing.T, text string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(text, 10, 64)
	require.NoError(t, err)
	return n
}

func (c *lone) client() (*kube.Client, error) {
	return clientOn(c.network, c.Path(state.AdminKubeconfig))
}

func (c *lone) keepWriting(t *testing.T) (check func(*testing.T)) {
	return keepWriting(t, &c.k, c.client)
}

// logged reports whether this boot's log of a service has text in it.
func (c *lone) logged(service, text string) bool {
	log, _ := os.ReadFile(c.Path(paths.Logs + "/" + service + ".log")) // The node may be off.
	return strings.Contains(string(log), text)
}
