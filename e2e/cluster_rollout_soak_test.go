//go:build e2e && soak

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
)

// sabotagedKubelet fails on a node that has /var/sabotage.
const sabotagedKubelet = `#!/bin/sh
if [ -e /var/sabotage ]; then exit 1; fi
exec -a kubelet /usr/bin/kube "$@"
`

func TestSoakRolloutHaltsAtTheSecondControlPlane(t *testing.T) {
	r := buildReleases(t)
	sabotaged := nextRelease(t, "-r2", map[string]string{"/usr/bin/kubelet": sabotagedKubelet})
	t.Parallel()
	g := bootGroup(t, r.old, 1)
	worker := g.nodes[3]
	// The control plane that is staged first goes first, so only the status can say which is which.
	named := func(t *testing.T, words string) *nstest.Node {
		message := g.k.get(t, "osu/up", ".status.message")
		i := slices.IndexFunc(g.nodes, func(node *nstest.Node) bool { return strings.Contains(message, node.Name+words) })
		require.NotEqual(t, -1, i, message)
		return g.nodes[i]
	}
	sabotage := func(command string, nodes ...*nstest.Node) {
		for _, node := range nodes {
			node.Shell(command + " /var/sabotage; sync -f /data")
		}
	}
	worker.PowerCut()
	g.awaitUnreachable(worker)
	g.k.run(t, "", "taint", "node", worker.Name, "off:NoExecute")
	checkCalls, checkWrites := g.keepCalling(t, g.nodes[:3]...), keepWriting(t, &g.k, g.client)
	resolves := func(edition string) {
		g.k.awaitOutput(edition, "exec", "deploy/pair", "--", "/site", "get",
			"http://web.default.svc.cluster.local./edition")
	}

	g.network.Case("a failure on the second halts the rollout, and the cluster serves", func(t *testing.T) {
		sabotage("touch", g.nodes[:3]...)
		g.k.healthTimeout = 4 * time.Minute
		g.order(t, "up", sabotaged)
		g.follow(t, "up", " is upgrading")
		first := named(t, " is upgrading")
		sabotage("rm", first)
		require.Equal(t, "Failed", g.follow(t, "up", ends...))
		assert.Regexp(t, " failed .* rolled back: .*kubelet keeps stopping", g.k.get(t, "osu/up", ".status.message"))
		second := named(t, " failed ")
		versions := slices.Repeat([]string{r.old.Version}, len(g.nodes))
		versions[slices.Index(g.nodes, first)] = r.nextKubernetes
		g.k.awaitOutput(strings.Join(versions, " "), "get", "nodes",
			"-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}")
		g.k.awaitOutput("", "get", "nodes", "--field-selector=spec.unschedulable=true", "-o", "name")
		g.awaitMembers(second, g.nodes[:3]...)
	})

	g.network.Case("the add-ons stay as they are while a worker is off", func(t *testing.T) {
		sabotage("rm -f", g.nodes[:3]...)
		g.k.run(t, "", "patch", "osu", "up", "--type=merge", "-p", `{"spec": {"retry": 1, "healthTimeout": "20m"}}`)
		g.follow(t, "up", "RollingOut:")
		require.Equal(t, "RollingOut", g.follow(t, "up", append([]string{"node-4 is not Ready; 3 of 4"}, ends...)...))
		assert.Contains(t, g.proxyImage(t), r.old.Version)
		resolves("next")
	})

	g.network.Case("the worker comes back on the old release, serves, and follows", func(t *testing.T) {
		g.k.run(t, "", "patch", "osu", "up", "--type=merge", "-p", `{"spec": {"paused": true}}`)
		worker.PowerOn()
		assert.Equal(t, r.old.Version, worker.WaitForReady().Version)
		worker.Eventually(func() error { return g.callPair(t.Context(), worker) })
		g.k.run(t, "", "patch", "osu", "up", "--type=merge", "-p", `{"spec": {"paused": false}}`)
		require.Equal(t, "Completed", g.follow(t, "up", ends...))
		g.checkRuns(t, r.nextKubernetes)
		resolves("next")
		checkCalls(t)
		checkWrites(t)
	})
}

func TestSoakRolloutCrossesTwoMinors(t *testing.T) {
	r := buildReleases(t)
	oldest := withSite(t, kubeRelease(t, "1.35", ""), "first")
	t.Parallel()
	g := bootGroup(t, oldest, 1)
	checkCalls, checkWrites := g.keepCalling(t, g.nodes...), keepWriting(t, &g.k, g.client)
	require.Equal(t, "Completed", g.upgrade(t, "up", r.old, r.next))
	planned := g.k.get(t, "osup", ".items[*].status.plannedPath")
	assert.Equal(t, 4, strings.Count(planned, `["`+r.old.Version+`","`+r.next.Version+`"]`))
	g.checkRuns(t, r.nextKubernetes)
	checkCalls(t)
	checkWrites(t)
}
