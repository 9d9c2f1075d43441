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

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/status"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the random faults, or of the first node whose power is cut")
	cutCount  = flag.Uint64("cuts", 50, "how many power cuts, five to a node")
)

// A moment is a time of up to span after the console has said something.
type moment struct {
	name, after string
	span        time.Duration
}

// A node has two cuts from forming, two from moving, and one from trying. A third
// in the move or the trial would be the last attempt, after which it rightly gives up.
var (
	forming = []moment{
		{"the first pulls", "ok    SeedImages", 5 * time.Second},
		{"kubeadm's files", "ok    RepairFiles", 5 * time.Second},
		{"etcd's first start", "ok    StartKubelet", 6 * time.Second},
		{"kubeadm's objects", "ok    WaitForAPIServer", 4 * time.Second},
		{"the first pods", "ok    RunKubeadmInit", 6 * time.Second},
	}
	moving = []moment{
		{"the download", "", 15 * time.Second},
		{"the hand-over", "Handing the control plane over", 20 * time.Second},
		{"the move of etcd", etcdMoves, 12 * time.Second},
		{"the API server's move", podsMove, 10 * time.Second},
		{"the other pods' move", podsMove, 50 * time.Second},
	}
	trying = []moment{
		{"the reboot", "Rebooting to change slots", 10 * time.Second},
		{"the trial", "on slot B (on trial)", 70 * time.Second},
		{"the commit and the add-ons", "ok    VerifyAndCommit", 2 * time.Second},
	}
)

// These are in kubeadm's log, and not on the console.
const etcdMoves, podsMove = "Moving etcd from", "Upgrading your static Pod-hosted control plane"

func (c *lone) cutAt(t *testing.T, moments []moment, count int, random *rand.Rand) {
	for _, i := range slices.Sorted(slices.Values(random.Perm(len(moments))[:count])) {
		m := moments[i]
		delay := time.Duration(random.Int64N(int64(m.span)))
		c.await(m.name, func() bool {
			console := c.Console()
			return strings.Contains(console, m.after) || c.logged("kubeadm", m.after) ||
				// An earlier cut may have come after this moment, and taken its log.
				(m.after == etcdMoves || m.after == podsMove) && strings.Contains(console, "Rebooting to change slots")
		})
		time.Sleep(delay)
		t.Logf("A cut %s into %s", delay.Round(time.Millisecond), m.name)
		c.PowerCycle()
	}
}

func TestSoakPowerCutsThroughInitAndAMinorUpgrade(t *testing.T) {
	r := buildReleases(t)
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*cutCount/5; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("To repeat it: make soak-cluster SEED=%d CLUSTER_CUTS=5", seed)
				}
			})
			random := rand.New(rand.NewPCG(seed, 0))
			c := installLone(t, r.old)
			checkWrites := c.keepWriting(t)
			c.PowerOn()
			c.cutAt(t, forming, 2, random)
			c.connect(t)
			c.awaitSite("first")

			c.order(t, "next", r.next)
			c.cutAt(t, moving, 2, random)
			c.cutAt(t, trying, 1, random)
			require.Equal(t, "Completed", c.k.outcome(t, "next"))
			assert.Equal(t, r.next.Version, c.WaitForReady().Version)
			c.awaitTag("component=etcd", r.nextEtcd)
			c.awaitTag("component=kube-apiserver", r.nextKubernetes)
			c.awaitTag("k8s-app=kube-proxy", r.nextKubernetes)
			c.awaitSite("next")
			checkWrites(t)
		})
	}
}

func TestSoakFaultOfAKubeadmStepThatHangsIsUndone(t *testing.T) {
	r := buildReleases(t)
	t.Parallel()
	c := bootLone(t, r.old)
	checkWrites := c.keepWriting(t)
	// It hangs at the worst time: with the API server stopped, and etcd's manifest half written.
	c.Shell(`echo 'if [ "$3" = etcd ]; then : >/etc/kubernetes/manifests/etcd.yaml; exec sleep 1000; fi' >/var/sabotage`)
	assert.Contains(t, c.Shell(applyLine(t, c.network, r.broken)), "moves its control plane")
	for attempt := range 2 {
		c.await("a deadline", func() bool { return strings.Count(c.Console(), "FAIL  RunKubeadmUpgradeApply") > attempt })
	}
	report := c.WaitUntil(func(r status.Report) bool { return strings.Contains(r.Upgrade, "undone") })
	assert.Contains(t, report.Upgrade, "failed 3 times, and was undone: it had not finished after 10m0s")
	c.awaitTag("component=etcd", r.oldEtcd)
	c.awaitTag("component=kube-apiserver", r.old.Version)
	c.awaitSite("first")
	checkWrites(t)
	programs := strings.Fields(c.Shell("busybox ps -o comm"))
	assert.Contains(t, programs, "kubelet")
	assert.NotContains(t, programs, "sleep", "the step that hung is still running")
}

func TestSoakFaultOfANewAPIServerAfterAFallbackBringsTheOldOneBack(t *testing.T) {
	r := buildReleases(t)
	t.Parallel()
	c := bootLone(t, r.old)
	checkWrites := c.keepWriting(t)
	c.order(t, "broken", r.broken)
	c.WaitUntil(func(r status.Report) bool { return r.Slot == "B" })
	c.Shell("sed -i s/--secure-port/--no-such-flag/ /etc/kubernetes/manifests/kube-apiserver.yaml")
	c.Reboot("ctl rollback")
	c.awaitConsole("Putting back the control plane")
	require.Equal(t, "Failed", c.k.outcome(t, "broken"))
	c.awaitTag("component=kube-apiserver", r.old.Version)
	c.awaitTag("component=etcd", r.nextEtcd)
	c.awaitSite("first")
	checkWrites(t)
}

func TestSoakFaultlessUpgradesLeaveDataNoFuller(t *testing.T) {
	r := buildReleases(t)
	last := nextRelease(t, "-r2", nil)
	t.Parallel()
	c := bootLone(t, r.old)
	images := func() string { return c.Shell("cat " + paths.Images + "/index.json") }
	c.order(t, "next", r.next)
	require.Equal(t, "Completed", c.k.outcome(t, "next"))
	c.awaitTag("k8s-app=kube-proxy", r.nextKubernetes)
	assert.Contains(t, images(), "kube-apiserver:"+r.old.Version, "the other slot has it")
	assert.Contains(t, images(), "etcd:"+r.oldEtcd, "the other slot has it")

	c.order(t, "last", last)
	require.Equal(t, "Completed", c.k.outcome(t, "last"))
	c.WaitForReady()
	assert.NotContains(t, images(), r.old.Version)
	assert.NotContains(t, images(), "etcd:"+r.oldEtcd)
	c.Eventually(func() error {
		names := c.k.get(t, "node/"+c.Name, ".status.images[*].names")
		if strings.Contains(names, r.old.Version) || !strings.Contains(names, r.nextKubernetes) {
			return fmt.Errorf("the runtime has %s", names)
		}
		return nil
	})
	assert.Equal(t, r.nextKubernetes, state.Root(c.Path("/")).ControlPlaneVersion().String())

	c.Reboot("ctl rollback")
	assert.Equal(t, r.next.Version, c.WaitForReady().Version)
	c.awaitSite("next")
}
