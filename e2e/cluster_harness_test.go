//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
)

// releases are those of the cluster tier. Each carries the site.
type releases struct {
	old, next qemutest.Release
	// broken is of the next minor, and its kubelet never starts. Its kubeadm first runs any /var/sabotage.
	broken qemutest.Release
}

const brokenKubelet = `#!/bin/sh
echo '{"from": "the future"}' | tee /var/lib/kubelet/cpu_manager_state /var/lib/kubelet/memory_manager_state /var/lib/kubelet/allocated_pods_state
echo 'featureGates: {FromTheFuture: true}' | tee -a /var/lib/kubelet/config.yaml "${1#--config=}"
exit 1
`

const sabotagedKubeadm = `#!/bin/sh
if [ -e /var/sabotage ]; then . /var/sabotage; fi
exec -a kubeadm "${0%/*}/kube" "$@"
`

var clusterReleases struct {
	sync.Once
	releases
}

func releaseBuilder(t *testing.T) func(minor, revision, edition string, files map[string]string) qemutest.Release {
	site := buildSite(t, "amd64")
	return func(minor, revision, edition string, files map[string]string) qemutest.Release {
		v, err := payload.Builder{Source: ".."}.KubernetesVersion(minor)
		require.NoError(t, err)
		r := qemutest.Release{Version: v.String() + revision, Board: nstest.Board, Kube: minor, Flags: site.flags(t, edition), Files: files}
		r.File(t)
		return r
	}
}

// buildReleases builds them before any node runs, as that takes every core.
func buildReleases(t *testing.T) releases {
	t.Helper()
	clusterReleases.Do(func() {
		release := releaseBuilder(t)
		clusterReleases.releases = releases{
			old:    release("1.36", "", "first", nil),
			broken: release("1.37", "", "next", map[string]string{"/usr/bin/kubelet": brokenKubelet, "/usr/bin/kubeadm": sabotagedKubeadm}),
			next:   release("1.37", "-r1", "next", nil),
		}
	})
	require.NotEmpty(t, clusterReleases.next.Version, "the releases could not be built")
	return clusterReleases.releases
}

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
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte(c.Shell("ctl kubeconfig")), 0o600))
	c.k = newKubectl(t, c, kubeconfig, c.network.Enter()...)
}

func (c *lone) order(t *testing.T, name string, release qemutest.Release) {
	t.Helper()
	c.k.order(t, name, release.Version, c.network.Serve(release.File(t)), release.Checksum(t))
}

func (c *lone) has(name string) bool {
	_, err := os.Stat(c.Path(name))
	return err == nil
}

func (c *lone) await(what string, holds func() bool) { await(c.Node, what, holds) }

func (c *lone) awaitConsole(text string) { awaitConsole(c.Node, text) }

func await(node *nstest.Node, what string, holds func() bool) {
	node.Eventually(func() error {
		// Often, as a power cut may be waiting for its moment.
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

// awaitSite goes through DNS and a Service, from one pod to another.
func (c *lone) awaitSite(edition string) {
	c.k.awaitOutput(edition, strings.Fields("exec deploy/client -- /site get http://web.default.svc.cluster.local./edition")...)
}

// awaitTag waits until the pods of kube-system with a label all run an image of that tag.
func (c *lone) awaitTag(label, tag string) {
	c.Eventually(func() error {
		out, err := c.k.try("", "get", "pods", "-n", "kube-system", "-l", label, "-o", `jsonpath={.items[*].spec.containers[0].image} {.items[*].status.containerStatuses[0].ready}`)
		if _, rest, _ := strings.Cut(out, ":"); err == nil && (!strings.HasPrefix(rest, tag) || !strings.HasSuffix(rest, " true") || strings.Count(rest, " ") != 1) {
			err = fmt.Errorf("%s is %q, not %s and ready", label, out, tag)
		}
		return err
	})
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
