//go:build e2e && soak

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/status"
)

var faultCount = flag.Int("faults", 10, "how many faults each cluster of TestSoakLifeUnderRandomFaults gets")

// A fault is something that happens to one node. Where only its cause can end it, the node must first name that cause.
type fault struct {
	name string
	// weight is low for a fault that takes minutes.
	weight int
	happen func(t *testing.T, g *group, node *nstest.Node)
}

// signal returns a fault that sends a signal to a program, and waits until that process is gone.
func signal(name, program string) func(*testing.T, *group, *nstest.Node) {
	return func(t *testing.T, _ *group, node *nstest.Node) {
		find := pidsScript(program)
		if program == "agent" {
			find = "cut -d' ' -f4 /proc/$( " + pidsScript("kubelet") + ")/stat"
		}
		pid := number(t, node.Shell(find))
		started := node.Shell(fmt.Sprintf("cut -d' ' -f22 /proc/%d/stat; kill -%s %[1]d", pid, name))
		node.Within(6*time.Minute, func() error {
			if now, _ := node.Try(fmt.Sprintf("cut -d' ' -f22 /proc/%d/stat", pid)); now == started {
				return fmt.Errorf("%s is still there", program)
			}
			return nil
		})
	}
}

var faults = []fault{
	{"the kubelet is killed", 8, signal("KILL", "kubelet")},
	{"the runtime is killed", 8, signal("KILL", "containerd")},
	{"the agent is killed", 8, signal("KILL", "agent")},
	{"etcd is killed", 4, signal("KILL", "etcd")},
	{"the API server is killed", 4, signal("KILL", "kube-apiserver")},
	{"the kubelet freezes", 2, signal("STOP", "kubelet")},
	{"the runtime freezes", 2, signal("STOP", "containerd")},
	{"the agent freezes", 2, signal("STOP", "agent")},
	{"the API server freezes", 1, signal("STOP", "kube-apiserver")},
	{"the power goes", 8, func(_ *testing.T, _ *group, node *nstest.Node) { node.PowerCycle() }},
	{"it is rebooted", 5, func(_ *testing.T, _ *group, node *nstest.Node) { node.Reboot("ctl reboot") }},
	{"its cable is pulled", 5, func(_ *testing.T, _ *group, node *nstest.Node) {
		defer node.Unplug()()
		awaitCause(node, "link", "has no carrier")
	}},
	{"its switch drops its traffic", 3, func(_ *testing.T, _ *group, node *nstest.Node) {
		defer node.Partition()()
		awaitCause(node, "gateway", "doesn't answer")
	}},
	{"its nameserver changes", 4, func(_ *testing.T, _ *group, node *nstest.Node) {
		server := "192.0.2.53"
		if strings.Contains(node.Shell("cat /etc/resolv.conf"), server) {
			server = "192.0.2.54"
		}
		patchConfig(node, "{network: {dnsNameservers: ["+server+"]}}")
		awaitShell(node, "followed", `grep `+server+` /etc/resolv.conf
			for pid in $(pidof coredns); do grep `+server+` /proc/$pid/root/etc/resolv.conf || exit; done; echo followed`)
	}},
	{"its Node is deleted", 3, func(t *testing.T, g *group, node *nstest.Node) {
		g.k.run(t, "", "delete", "node", node.Name)
		g.k.awaitOutput("node/"+node.Name, "get", "node", node.Name, "-o", "name")
	}},
	{"the nodes' role is deleted", 1, func(t *testing.T, g *group, _ *nstest.Node) {
		g.k.run(t, "", "delete", "clusterrole", "monok8s:node")
		g.k.awaitOutput("monok8s:node", "get", "clusterrole", "monok8s:node", "-o", "jsonpath={.metadata.name}")
	}},
	{"a name is added to the API servers", 2, func(_ *testing.T, g *group, _ *nstest.Node) {
		changeSettings(fmt.Sprintf("{subjectAltNames: [n%d.example.test]}", time.Now().Unix()), g.nodes...)
	}},
	{"its API server gets a wrong flag", 1, func(_ *testing.T, _ *group, node *nstest.Node) {
		tryWrongFlag(node)
		patchConfig(node, kubeadmPatch(""))
	}},
	{"another pod network leaves its file", 1, func(_ *testing.T, _ *group, node *nstest.Node) {
		node.Shell(leaveOtherPodNetwork)
		awaitFault(node, status.AreaPods, otherPodNetwork)
		node.Shell("ctl data delete --yes " + otherPodNetwork)
	}},
	{"its disk fills to 88%", 3, func(_ *testing.T, _ *group, node *nstest.Node) {
		node.Shell(`mkdir /var/hoard; set -- $(stat -f -c '%a %b %S' /var)
			busybox fallocate -l $((($1 - $2 * 12 / 100) * $3)) /var/hoard/file`)
		awaitFault(node, status.AreaDisk, "/var/hoard")
		node.Shell("ctl data delete --yes /var/hoard")
	}},
	{"etcd fills", 1, func(t *testing.T, g *group, node *nstest.Node) {
		fillEtcd(t, g.k, node)
		emptyEtcd(g.k)
	}},
}

// awaitWell waits until a node has no problem but the host's lack of dm-verity.
func awaitWell(node *nstest.Node) {
	node.WaitUntil(func(report status.Report) bool {
		return report.Booted() &&
			!slices.ContainsFunc(report.Problems, func(problem string) bool { return !strings.Contains(problem, "dm-verity") })
	})
}

func (g *group) awaitWell() {
	for _, node := range g.nodes {
		awaitWell(node)
		awaitShell(node, "ready", "ctl doctor | grep '^ok *api'")
	}
	g.awaitReady(g.nodes...)
	g.k.machine.Eventually(func() error {
		_, err := g.k.try("", "annotate", "--overwrite", "namespace/default", fmt.Sprint("written=", time.Now().UnixNano()))
		return err
	})
	g.k.awaitPage("first", "web")
}

func TestSoakLifeUnderRandomFaults(t *testing.T) {
	release := firstRelease(t)
	var deck []fault
	for _, f := range faults {
		deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
	}
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size, " control planes"), func(t *testing.T) {
			t.Parallel()
			g := upGroup(t, release, sandbox.Size{ControlPlanes: size})
			g.k.run(t, namespacesNeedATeam, "apply", "-f", "-")
			changeSettings(kubeadmPatch(""), g.nodes...)
			g.awaitWell()
			checkWrites := keepWriting(t, &g.k, g.client)

			// Each round through the deck has every kind of fault.
			random, order := rand.New(rand.NewPCG(*firstSeed, uint64(size))), []int(nil)
			for i := range *faultCount {
				if i%len(deck) == 0 {
					order = random.Perm(len(deck))
				}
				f, node := deck[order[i%len(deck)]], g.nodes[random.IntN(size)]
				g.network.Case(fmt.Sprintf("%d on %s %s", i+1, node.Name, f.name), func(t *testing.T) {
					f.happen(t, g, node)
					g.awaitWell()
				})
			}
			checkWrites(t)
		})
	}
}

// The sandbox has no CPU controller, so the node's own programs get no more of the CPU than each of the loops.
func TestSoakLifeUnderHeavyLoadRestartsNothing(t *testing.T) {
	c := bootLone(t, firstRelease(t))
	c.awaitSite("first")
	programs := pidsScript("kubelet containerd etcd kube-apiserver kube-controller-manager kube-scheduler")
	before := c.Shell(programs)

	c.k.runBusybox(t, "load", "for i in $(seq $((16 * $(nproc)))); do while :; do :; done & done; wait", "", "")
	c.k.awaitOutput("Running", "get", "pod/load", "-o", "jsonpath={.status.phase}")
	time.Sleep(3 * time.Minute)
	t.Log("the load was", c.Shell("cat /proc/loadavg"))
	require.Greater(t, len(strings.Fields(c.Shell("pidof busybox"))), 16)

	assert.Equal(t, before, c.Shell(programs))
	assert.Empty(t, c.Status().Actions)
	assert.NotContains(t, c.Console(), "the agent ended")
}
