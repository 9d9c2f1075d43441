//go:build e2e && soak

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSoakClusterIsFormedAndJoinedByAdoption(t *testing.T) {
	release := firstRelease(t)
	t.Parallel()
	g := newGroup(t, 2)
	owner := g.newKey(t)
	g.bootWaiting(t, release, owner)
	controlPlane, worker := g.nodes[0], g.nodes[1]

	g.network.Case("the first node forms a cluster, and its kubeconfig works", func(t *testing.T) {
		kubeconfig, err := g.ctl("adopt", awaitWaiting(controlPlane).Name, "--key", owner+".key",
			"--config", controlPlane.Config())
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(filepath.Dir(g.kubeconfig), 0o700))
		require.NoError(t, os.WriteFile(g.kubeconfig, []byte(kubeconfig), 0o600))
		g.awaitReady(controlPlane)
	})

	g.network.Case("a worker gets its token only once it has proved itself, and joins", func(t *testing.T) {
		invitation := g.invite(t, worker, "worker")
		waiting, file := awaitWaiting(worker), writeTemp(t, "monok8s.yaml", invitation)
		_, err := g.ctl("adopt", waiting.Name, "--key", owner+".key", "--config", file)
		require.ErrorContains(t, err, "--trust-network")
		kubeconfig, err := g.ctl("adopt", waiting.Name, "--code", waiting.Code, "--config", file)
		require.NoError(t, err)
		assert.Empty(t, kubeconfig)
		g.awaitReady(controlPlane, worker)
		g.awaitDiscovered()
	})
}
