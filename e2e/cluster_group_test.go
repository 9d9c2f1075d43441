//go:build e2e

package e2e

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/upgrade/turn"
)

const virtualIP = sandbox.VirtualIP

// inNamespaces is what every node's config needs here.
const inNamespaces = "MKS_SHARED_KERNEL=true\nMKS_MANAGEMENT_IFACE=eth0\n"

// group is a cluster of several, and the operator's view of it. The operator has no console.
type group struct {
	t          *testing.T
	network    *nstest.Network
	nodes      []*nstest.Node
	dir        string // of ctl create cluster
	kubeconfig string
	k          kubectl
	// moreSpec is JSON that order adds to each OSUpgrade's spec, with a comma in front.
	moreSpec string
}

// newGroup returns nodes with no disks.
func newGroup(t *testing.T, count byte) *group {
	g := newBareGroup(t, count)
	g.connect()
	return g
}

// newBareGroup is newGroup with no kubectl, so it needs no build of Kubernetes.
func newBareGroup(t *testing.T, count byte) *group {
	g := &group{t: t, network: nstest.NewNetwork(t), dir: filepath.Join(t.TempDir(), "site")}
	for i := range count {
		g.nodes = append(g.nodes, g.network.Blank(t, i+1))
	}
	g.kubeconfig = filepath.Join(g.dir, "kubeconfig")
	return g
}

// upGroup returns a cluster as `ctl sandbox up` leaves it.
func upGroup(t *testing.T, release qemutest.Release, size sandbox.Size) *group {
	g := &group{t: t}
	g.network, g.nodes = nstest.Up(t, release, size)
	g.kubeconfig = g.network.Kubeconfig()
	g.connect()
	return g
}

// connect gives the group its kubectl, and lists the cluster's objects if the test fails.
func (g *group) connect() {
	t := g.t
	g.k = newKubectl(t, g.nodes[0], g.kubeconfig, g.network.Enter()...)
	t.Cleanup(func() {
		if t.Failed() {
			out, err := g.k.try("", "get", "nodes,osu,osup,pods", "-A", "-o", "wide", "--request-timeout=10s")
			t.Log("\n"+out, err)
		}
	})
}

// installGroup returns three control planes and some workers, switched off.
func installGroup(t *testing.T, release qemutest.Release, workers byte) *group {
	g := newGroup(t, 3+workers)
	args := []string{"create", "cluster", g.dir, "--virtual-ip", virtualIP,
		"--gateway", g.network.Gateway().Addr().String(), "--config", writeTemp(t, "cluster.env", inNamespaces)}
	for i, node := range g.nodes {
		args = append(args, []string{"--control-plane", "--worker"}[min(i/3, 1)], g.describe(node))
	}
	_, err := g.ctl(args...)
	require.NoError(t, err)
	for _, node := range g.nodes {
		node.Install(release, "--config", filepath.Join(g.dir, node.Name))
	}
	return g
}

func bootGroup(t *testing.T, release qemutest.Release, workers byte) *group {
	g := installGroup(t, release, workers)
	for _, node := range g.nodes {
		node.PowerOn()
	}
	g.awaitReady(g.nodes...)
	return g
}

func writeTemp(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (g *group) describe(node *nstest.Node) string {
	return node.Name + "=" + netip.PrefixFrom(node.Address, g.network.Gateway().Bits()).String()
}

// ctl runs it on the operator's workstation.
func (g *group) ctl(args ...string) (string, error) {
	words := slices.Concat(g.network.Enter(), []string{qemutest.Ctl(g.t)}, args)
	env := []string{"KUBECONFIG=" + g.kubeconfig}
	out, err := command.Command{Name: words[0], Args: words[1:], Env: env}.Run(g.t.Context())
	return string(out), err
}

func (g *group) client() (*kube.Client, error) { return clientOn(g.network, g.kubeconfig) }

// awaitReady waits until these are the cluster's nodes, and each is Ready and takes pods.
func (g *group) awaitReady(nodes ...*nstest.Node) {
	var want []string
	for _, node := range nodes {
		node.WaitForReady()
		want = append(want, node.Name)
	}
	awaitObject(g.k, "nodes", func(list corev1.NodeList) error {
		var names []string
		for _, node := range list.Items {
			if !isNodeReady(node) || len(node.Spec.Taints) > 0 {
				return fmt.Errorf("%s is not Ready, or has taints: %v", node.Name, node.Spec.Taints)
			}
			names = append(names, node.Name)
		}
		if !slices.Equal(names, want) {
			return fmt.Errorf("the nodes are %s, not %s", names, want)
		}
		return nil
	})
}

func isNodeReady(node corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// awaitWrite waits until the API takes a write.
func (g *group) awaitWrite() {
	g.k.awaitOutput("yes", "annotate", "--overwrite", "namespace/default", "written=yes",
		"-o", "jsonpath={.metadata.annotations.written}")
}

// awaitUnreachable waits until the cluster has noticed that a node is gone.
func (g *group) awaitUnreachable(node *nstest.Node) {
	g.k.awaitOutput("Unknown", "get", "node", node.Name, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
}

// awaitMembers waits until a node sees these as etcd's members, all healthy and with a vote.
func (g *group) awaitMembers(by *nstest.Node, members ...*nstest.Node) {
	g.awaitMembersWithout(by, nil, members...)
}

// awaitMembersWithout is awaitMembers where one of the members must be unhealthy.
func (g *group) awaitMembersWithout(by, unhealthy *nstest.Node, members ...*nstest.Node) {
	var want []v1alpha1.EtcdMember
	for _, node := range members {
		want = append(want, v1alpha1.EtcdMember{Name: node.Name, Healthy: node != unhealthy})
	}
	awaitObject(g.k, "--namespace=kube-system monoksconfig/"+by.Name, func(mirror v1alpha1.MonoKSConfig) error {
		if got := mirror.Status.ControlPlane.EtcdMembers; !slices.Equal(got, want) {
			return fmt.Errorf("%s sees the members %+v, not %+v", by.Name, got, want)
		}
		return nil
	})
}

// awaitHolder waits until exactly one node has the virtual IP, and it is not that one.
func (g *group) awaitHolder(not *nstest.Node) (holder *nstest.Node) {
	g.k.machine.Eventually(func() error {
		var holders []*nstest.Node
		for _, node := range g.nodes {
			routes, err := node.Try("cat /proc/net/fib_trie")
			if err != nil && node.IsOn() {
				return err
			} else if strings.Contains(routes, "-- "+virtualIP+"\n") {
				holders = append(holders, node)
			}
		}
		if len(holders) != 1 || holders[0] == not {
			return fmt.Errorf("%d nodes hold the virtual IP, or the wrong one does", len(holders))
		}
		holder = holders[0]
		return nil
	})
	return holder
}

// upgrade orders releases, and returns the phase that the OSUpgrade ends in.
func (g *group) upgrade(t *testing.T, name string, releases ...qemutest.Release) (phase string) {
	t.Helper()
	g.order(t, name, releases...)
	return g.follow(t, name, ends...)
}

// order applies one OSUpgrade with a catalog of releases.
func (g *group) order(t *testing.T, name string, releases ...qemutest.Release) {
	t.Helper()
	catalog := "images:\n"
	for _, r := range releases {
		catalog += fmt.Sprintf("- {version: %s, url: %q, checksum: %q}\n",
			r.Version, g.network.Serve(r.File(t)), r.Checksum(t))
	}
	g.k.run(t, fmt.Sprintf(`{"apiVersion": "monok8s.io/v1alpha1", "kind": "OSUpgrade", "metadata": {"name": %q},
		"spec": {"desiredVersion": "latest", "catalog": {"inline": %q}, "healthTimeout": %q%s}}`,
		name, catalog, g.k.healthTimeout, g.moreSpec), "apply", "-f", "-")
}

// ends are the words for follow that match an OSUpgrade which has ended.
var ends = []string{"Completed:", "Failed:", "Rejected:"}

// follow logs an OSUpgrade's states until one has some words, and returns that one's phase.
func (g *group) follow(t *testing.T, name string, words ...string) (phase string) {
	t.Helper()
	// Each wait has its own deadline, so the rollout may take long, but may not stand still.
	for last := ""; !slices.ContainsFunc(words, func(w string) bool { return strings.Contains(last, w) }); {
		awaitObject(g.k, "osu/"+name, func(upgrade v1alpha1.OSUpgrade) error {
			state := fmt.Sprintf("%s: %s", upgrade.Status.Phase, upgrade.Status.Message)
			if state == last {
				return fmt.Errorf("the upgrade is still %s", state)
			}
			last = state
			return nil
		})
		t.Log(time.Now().Format(time.TimeOnly), last)
		phase, _, _ = strings.Cut(last, ":")
	}
	return phase
}

// checkRuns checks that every node and every pod of Kubernetes' own has a version, and that no node still has its turn.
func (g *group) checkRuns(t *testing.T, kubernetes string) {
	t.Helper()
	nodes, controlPlanes := getObject[corev1.NodeList](t, g.k, "nodes").Items, 0
	require.Len(t, nodes, len(g.nodes))
	for _, node := range nodes {
		assert.Equal(t, kubernetes, node.Status.NodeInfo.KubeletVersion, node.Name)
		assert.False(t, node.Spec.Unschedulable, node.Name)
		assert.NotContains(t, node.Annotations, string(turn.Marked), node.Name)
		if kube.IsControlPlane(&node) {
			controlPlanes++
		}
	}
	assert.Contains(t, g.proxyImage(t), kubernetes)
	g.k.run(t, "", "rollout", "status", "-n", "kube-system", "daemonset/kube-proxy", "--timeout=10m",
		"--request-timeout=10m")
	// A lone control plane replaces two of its pods after a rollout, to turn their elections off.
	var images []string
	g.k.machine.Eventually(func() error {
		if images = g.systemImages(t, "tier=control-plane,component!=etcd"); len(images) != 3*controlPlanes {
			return fmt.Errorf("the control planes run %s", images)
		}
		return nil
	})
	for _, image := range images {
		assert.True(t, strings.HasSuffix(image, ":"+kubernetes), image)
	}
}

// checkEtcdRuns checks that etcd has so many pods, each with an image of that tag.
func (g *group) checkEtcdRuns(t *testing.T, tag string, members int) {
	t.Helper()
	images := g.systemImages(t, "component=etcd")
	require.Len(t, images, members)
	for _, image := range images {
		assert.Contains(t, image, ":"+tag)
	}
}

func (g *group) systemImages(t *testing.T, selector string) []string {
	t.Helper()
	return strings.Fields(g.k.get(t, "--namespace=kube-system pods --selector="+selector,
		".items[*].spec.containers[0].image"))
}

func (g *group) proxyImage(t *testing.T) string {
	t.Helper()
	return g.k.get(t, "--namespace=kube-system daemonset/kube-proxy", ".spec.template.spec.containers[0].image")
}
