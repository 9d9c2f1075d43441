//go:build e2e && soak

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/paths"
)

func TestSoakRolloutOfFourMovesToTheNextMinorWhileItServes(t *testing.T) {
	r := buildReleases(t)
	t.Parallel()
	g := installGroup(t, r.old, 1)
	first, second, third, worker := g.nodes[0], g.nodes[1], g.nodes[2], g.nodes[3]

	g.network.Case("nodes wait for the first one, and lose power as they join", func(t *testing.T) {
		for _, node := range []*nstest.Node{worker, third, second, first} {
			node.PowerOn()
		}
		// One is cut as it gets its vote, and one before its member has started.
		says := func(text string) func(*nstest.Node) bool {
			return func(node *nstest.Node) bool { return strings.Contains(node.Console(), text) }
		}
		hasMember := func(node *nstest.Node) bool {
			_, err := os.Stat(node.Path(paths.Kubernetes + "/manifests/etcd.yaml"))
			return err == nil
		}
		cutAt := map[*nstest.Node]func(*nstest.Node) bool{
			worker: says("ok    WriteWorkerFiles"), second: says("ok    JoinEtcd"), third: hasMember,
		}
		await(first, "the moments to cut the power", func() bool {
			for node, due := range cutAt {
				if due(node) {
					node.PowerCycle()
					delete(cutAt, node)
				}
			}
			return len(cutAt) == 0
		})
		g.awaitReady(g.nodes...)
		g.awaitMembers(first, first, second, third)
		g.awaitHolder(nil)
		assert.Equal(t, "node-1 node-2 node-3",
			g.k.get(t, "nodes --selector=node-role.kubernetes.io/control-plane", ".items[*].metadata.name"))
		mirrors := getObject[v1alpha1.MonoKSConfigList](t, g.k, "monoksconfigs -A").Items
		require.Len(t, mirrors, len(g.nodes))
		for _, mirror := range mirrors {
			assert.Empty(t, mirror.Spec.ClusterKeys, mirror.Name)
		}
	})

	g.network.Case("the controller runs as a Deployment too", func(t *testing.T) {
		manifests, err := g.ctl("create", "controller")
		require.NoError(t, err)
		g.k.run(t, manifests, "apply", "-f", "-")
		g.k.awaitOutput("1", "get", "-n", "kube-system", "deploy/control-agent", "-o", "jsonpath={.status.readyReplicas}")
	})

	g.network.Case("one object takes them all to the next minor", func(t *testing.T) {
		checkCalls, checkWrites := g.keepCalling(t, g.nodes...), keepWriting(g.t, &g.k, g.client)
		require.Equal(t, "Completed", g.upgrade(t, "next", r.next))
		g.checkRuns(t, r.nextKubernetes)
		checkCalls(t)
		checkWrites(t)
		g.checkEtcdRuns(t, r.nextEtcd, 3)
		assert.Regexp(t, `(?s)Draining .*TurnGiven .*NodeUpgraded `, g.k.run(t, "", "describe", "osu", "next"))
	})

	g.network.Case("the release's manifests follow, and pods reach each other by name", func(*testing.T) {
		g.k.awaitOutput("next", "get", "configmap/settings", "-o", "jsonpath={.data.edition}")
		g.k.awaitPage("next", "pair")
	})
}
