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

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/qemu/qemutest"
)

const virtualIP = "192.0.2.5"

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
}

// newGroup returns nodes with no disks.
func newGroup(t *testing.T, count byte) *group {
	g := &group{t: t, network: nstest.NewNetwork(t), dir: filepath.Join(t.TempDir(), "site")}
	for i := range count {
		g.nodes = append(g.nodes, g.network.Blank(t, i+1))
	}
	g.kubeconfig = filepath.Join(g.dir, "kubeconfig")
	g.k = newKubectl(t, g.nodes[0], g.kubeconfig, g.network.Enter()...)
	t.Cleanup(func() {
		if t.Failed() {
			out, _ := g.k.try("", "get", "nodes,osu,osup,pods", "-A", "-o", "wide", "--request-timeout=10s") // The API may be down.
			t.Log("\n" + out)
		}
	})
	return g
}

// installGroup returns three control planes and some workers, switched off.
func installGroup(t *testing.T, release qemutest.Release, workers byte) *group {
	g := newGroup(t, 3+workers)
	args := []string{"create", "cluster", g.dir, "--virtual-ip", virtualIP, "--gateway", g.network.Gateway().Addr().String(),
		"--config", writeTemp(t, "cluster.env", inNamespaces)}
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
	out, err := command.Command{Name: words[0], Args: words[1:], Env: []string{"KUBECONFIG=" + g.kubeconfig}}.Run(g.t.Context())
	return string(out), err
}

func (g *group) client() (*kube.Client, error) { return clientOn(g.network, g.kubeconfig) }

// awaitReady waits until these are the cluster's nodes, and each is Ready and takes pods.
func (g *group) awaitReady(nodes ...*nstest.Node) {
	var want []string
	for _, node := range nodes {
		node.WaitForReady()
		want = append(want, node.Name+"=True")
	}
	g.k.awaitOutput(strings.Join(want, " "), "get", "nodes", "-o", `jsonpath={range .items[*]}{.metadata.name}={.status.conditions[?(@.type=="Ready")].status}{.spec.taints} {end}`)
}

// awaitMembers waits until a node sees these as etcd's members, all well and with a vote.
func (g *group) awaitMembers(by *nstest.Node, members ...*nstest.Node) {
	var want []string
	for _, node := range members {
		want = append(want, node.Name+"=true")
	}
	g.k.awaitOutput(strings.Join(want, " "), "get", "-n", "kube-system", "monoksconfig/"+by.Name, "-o", `jsonpath={range .status.controlPlane.etcdMembers[*]}{.name}={.healthy}{.learner} {end}`)
}

// holders returns the nodes that have the virtual IP.
func (g *group) holders() []*nstest.Node {
	return slices.DeleteFunc(slices.Clone(g.nodes), func(node *nstest.Node) bool {
		routes, _ := node.Try("cat /proc/net/fib_trie") // One that is off has none.
		return !strings.Contains(routes, "-- "+virtualIP+"\n")
	})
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
		catalog += fmt.Sprintf("- {version: %s, url: %q, checksum: %q}\n", r.Version, g.network.Serve(r.File(t)), r.Checksum(t))
	}
	g.k.run(t, fmt.Sprintf(`{"apiVersion": "monok8s.io/v1alpha1", "kind": "OSUpgrade", "metadata": {"name": %q},
		"spec": {"desiredVersion": "latest", "catalog": {"inline": %q}, "healthTimeout": %q}}`, name, catalog, g.k.healthTimeout), "apply", "-f", "-")
}

// ends start the states that an OSUpgrade ends in.
var ends = []string{"Completed:", "Failed:", "Rejected:"}

// follow logs an OSUpgrade's states until one has some words, and returns that one's phase.
func (g *group) follow(t *testing.T, name string, words ...string) (phase string) {
	t.Helper()
	// Each wait has its own deadline, so the rollout may take long, but may not stand still.
	for last := ""; !slices.ContainsFunc(words, func(w string) bool { return strings.Contains(last, w) }); {
		g.k.machine.Eventually(func() error {
			state, err := g.k.try("", "get", "osu", name, "-o", "jsonpath={.status.phase}: {.status.message}")
			if err == nil && state == last {
				return fmt.Errorf("the upgrade is still %s", state)
			} else if err == nil {
				last = state
			}
			return err
		})
		t.Log(time.Now().Format(time.TimeOnly), last)
		phase, _, _ = strings.Cut(last, ":")
	}
	return phase
}

// checkRuns checks that every node and every pod of Kubernetes' own has a version.
func (g *group) checkRuns(t *testing.T, kubernetes string) {
	t.Helper()
	each := func(text string, count int) string { return strings.TrimSpace(strings.Repeat(text+" ", count)) }
	assert.Equal(t, each(kubernetes, len(g.nodes)), g.k.get(t, "nodes", ".items[*].status.nodeInfo.kubeletVersion"))
	assert.Empty(t, g.k.get(t, "nodes", `.items[*].spec.unschedulable}{.items[*].metadata.annotations.monok8s\.io/turn`))
	assert.Contains(t, g.k.get(t, "--namespace=kube-system daemonset/kube-proxy", ".spec.template.spec.containers[0].image"), kubernetes)
	g.k.run(t, "", "rollout", "status", "-n", "kube-system", "daemonset/kube-proxy", "--timeout=10m", "--request-timeout=10m")
	images := g.k.get(t, "--namespace=kube-system pods --selector=tier=control-plane,component!=etcd", ".items[*].spec.containers[0].image")
	assert.Equal(t, 9, strings.Count(images+" ", ":"+kubernetes+" "), images)
}
