//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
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

// buildReleases builds them before any node runs, as that takes every core.
func buildReleases(t *testing.T) releases {
	t.Helper()
	clusterReleases.Do(func() {
		site := buildSite(t, "amd64")
		release := func(minor, revision, edition string, files map[string]string) qemutest.Release {
			v, err := payload.Builder{Source: ".."}.KubernetesVersion(minor)
			require.NoError(t, err)
			r := qemutest.Release{Version: v.String() + revision, Board: nstest.Board, Kube: minor, Flags: site.flags(t, edition), Files: files}
			r.File(t)
			return r
		}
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

func (c *lone) await(what string, holds func() bool) {
	c.Eventually(func() error {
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

func (c *lone) awaitConsole(text string) {
	c.await(text, func() bool { return strings.Contains(c.Console(), text) })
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
	config, err := clientcmd.BuildConfigFromFlags("", c.Path(kubeadm.AdminKubeconfig))
	if err != nil {
		return nil, err
	}
	config.Dial, config.Timeout = c.network.Dial, 5*time.Second
	return kube.New(config)
}

// keepWriting creates objects whenever the API lets it. Its result stops that,
// and checks that each one that was acknowledged is there.
func (c *lone) keepWriting(t *testing.T) (check func(*testing.T)) {
	ctx, stop := context.WithCancel(t.Context())
	var acknowledged []string
	var done sync.WaitGroup
	done.Go(func() {
		for number := 0; retry.Sleep(ctx, 500*time.Millisecond) == nil; {
			client, err := c.client()
			for ; err == nil && retry.Sleep(ctx, 100*time.Millisecond) == nil; number++ {
				object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("write-", number)}}
				if _, err = client.ConfigMaps("kube-public").Create(ctx, object, metav1.CreateOptions{}); err == nil {
					acknowledged = append(acknowledged, object.Name)
				}
			}
		}
	})
	return func(t *testing.T) {
		t.Helper()
		stop()
		done.Wait()
		require.NotEmpty(t, acknowledged)
		there := map[string]bool{}
		for name := range strings.FieldsSeq(c.k.run(t, "", "get", "configmaps", "-n", "kube-public", "-o", "jsonpath={.items[*].metadata.name}")) {
			there[name] = true
		}
		var lost []string
		for _, name := range acknowledged {
			if !there[name] {
				lost = append(lost, name)
			}
		}
		assert.Empty(t, lost, "acknowledged writes are lost")
		t.Logf("%d writes were acknowledged", len(acknowledged))
	}
}

// logged reports whether this boot's log of a service has text in it.
func (c *lone) logged(service, text string) bool {
	log, _ := os.ReadFile(c.Path(paths.Logs + "/" + service + ".log")) // The node may be off.
	return strings.Contains(string(log), text)
}
