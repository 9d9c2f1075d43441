//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/adoption/discovery"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

// newKey returns the path of a key pair, without its extension.
func (g *group) newKey(t *testing.T) string {
	key := filepath.Join(t.TempDir(), "key")
	_, err := g.ctl("image", "keygen", key)
	require.NoError(t, err)
	return key
}

// bootWaiting gives every node the same config, which waits for the owner of a key. No DHCP server answers them.
func (g *group) bootWaiting(t *testing.T, release qemutest.Release, key string) {
	waiting, err := g.ctl("create", "waiting-config", "--owner-key", key+".pub")
	require.NoError(t, err)
	folder := filepath.Dir(writeTemp(t, "cluster.env", inNamespaces))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "monok8s.yaml"), []byte(waiting), 0o600))
	for _, node := range g.nodes {
		node.Install(release, "--config", folder)
		node.PowerOn()
	}
}

func awaitWaiting(node *nstest.Node) status.Adoption {
	return *node.WaitUntil(func(r status.Report) bool { return r.Phase == status.WaitingForConfig }).Adoption
}

// awaitDiscovered waits until `ctl discover` lists these nodes and no others.
func (g *group) awaitDiscovered(names ...string) (nodes []discovery.Node) {
	await(g.nodes[0], "the list of waiting nodes", func() bool {
		out, err := g.ctl("discover", "-o", "json")
		require.NoError(g.t, err)
		require.NoError(g.t, json.Unmarshal([]byte(out), &nodes))
		return len(nodes) == len(names)
	})
	var listed []string
	for _, node := range nodes {
		listed = append(listed, node.Name)
	}
	assert.ElementsMatch(g.t, names, listed)
	return nodes
}

func TestClusterBareNodesAreAdoptedOnlyByTheirOwner(t *testing.T) {
	t.Parallel()
	g := newBareGroup(t, 2)
	owner, stranger := g.newKey(t), g.newKey(t)
	g.bootWaiting(t, bare("v1.36.3"), owner)
	first, second := g.nodes[0], g.nodes[1]
	one, two := awaitWaiting(first), awaitWaiting(second)

	g.network.Case("both are found at link-local addresses, and say that they wait", func(t *testing.T) {
		for _, node := range g.awaitDiscovered(one.Name, two.Name) {
			assert.True(t, node.Address.IsLinkLocalUnicast(), node.Address)
			assert.Equal(t, "key or code", node.Needs)
		}
		assert.Contains(t, first.Console(), one.Command())
		assert.Contains(t, first.Shell("ctl status --brief"), one.Command())
		assert.Contains(t, first.Shell("ctl doctor || true"), "the node waits for its config")
		assert.NotContains(t, first.Shell("cat /var/log/monok8s/*.log"), one.Code)
	})

	g.network.Case("a stranger is refused, and so is a bad config", func(t *testing.T) {
		_, err := g.ctl("adopt", one.Name, "--key", stranger+".key", "--config", first.Config())
		assert.ErrorContains(t, err, "not one of the node's spec.ownerKeys")
		_, err = g.ctl("adopt", one.Name, "--code", two.Code, "--config", first.Config())
		assert.ErrorContains(t, err, "the code is wrong")
		_, err = g.ctl("adopt", one.Name, "--code", one.Code, "--config", writeTemp(t, "a.yaml", "spec: {nodeNmae: a}"))
		assert.ErrorContains(t, err, "spec.nodeNmae")
		assert.EqualValues(t, 2, awaitWaiting(first).Refusals)
	})

	g.network.Case("the owner's key adopts one, which is then no longer listed", func(t *testing.T) {
		out, err := g.ctl("adopt", one.Name, "--key", owner+".key", "--config", first.Config(), "-o", "json")
		require.NoError(t, err)
		assert.JSONEq(t, `{"node": "node-1"}`, out)
		report := first.WaitUntil(func(r status.Report) bool { return r.Booted() && r.Adoption == nil })
		assert.Equal(t, "192.0.2.11/24", report.Network.Address)
		g.awaitDiscovered(two.Name)
	})

	g.network.Case("the code adopts the other, after a power cut in the middle of a first try", func(t *testing.T) {
		// Without an address, the node takes the config but can't finish its boot.
		_, err := g.ctl("adopt", two.Name, "--code", two.Code, "--timeout", "20s")
		require.ErrorContains(t, err, "has its config, but is not done")
		second.PowerCycle()
		second.WaitUntil(func(r status.Report) bool { return r.Adoption != nil && !r.Adoption.Waiting })
		g.awaitDiscovered()
		_, err = g.ctl("adopt", two.Name, "--code", two.Code, "--config", second.Config())
		require.NoError(t, err)
		second.WaitUntil(func(r status.Report) bool { return r.Booted() && r.Adoption == nil })
	})

	g.network.Case("a reset makes it wait again, with another code", func(t *testing.T) {
		first.Reboot("ctl reset --yes")
		again := awaitWaiting(first)
		assert.NotEqual(t, one.Code, again.Code)
		g.awaitDiscovered(again.Name)
	})
}
