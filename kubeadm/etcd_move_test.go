package kubeadm_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
)

func (n *node) requireNoMoveLeft() {
	n.t.Helper()
	require.Empty(n.t, n.Root.Glob(paths.ControlPlane+"/etcd*"))
}

func TestALoneEtcdLosesNothingWhereverItsMoveFails(t *testing.T) {
	for _, call := range []string{
		"etcd MemberList", "stop kube-apiserver", "etcd Snapshot", "phase etcd local", "etcd Range",
	} {
		for _, powerCut := range []bool{false, true} {
			subStory(t, fmt.Sprint(call, ", power cut ", powerCut), func(t *testing.T) {
				n := lone(t)
				n.SetEtcdData("monday")
				n.FailOn(call, errInjected)
				require.ErrorContains(t, n.handOver(newRelease), errInjected.Error())
				n.FailOn(call, nil)
				if powerCut {
					n.booted()
				} else {
					n.repair()
				}
				n.requireRuns(oldRelease, oldRelease)
				n.requireNoMoveLeft()
				assert.Equal(t, "monday", n.EtcdData())
			})
		}
	}
}

func TestTheAPIServerIsStoppedFromTheSnapshotUntilTheNewEtcdIsHealthy(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		apiServerRuns := map[string]bool{}
		n.Fail(func(call string) error {
			apiServerRuns[call] = n.PodRuns(state.APIServerPod) == nil
			return nil
		})
		require.NoError(t, n.handOver(newRelease))
		assert.Subset(t, apiServerRuns, map[string]bool{
			"etcd Snapshot": false, "etcd Range": false, "kubeadm upgrade apply phase control-plane": true,
		})
		n.requireNoMoveLeft()
	})
}

func TestALoneEtcdThatDoesNotStartGoesBackAndCanMoveLater(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		n.SetEtcdData("monday")
		fix := n.network.BreakImage(newRelease.Images.Etcd)
		require.ErrorContains(t, n.handOver(newRelease), "moving etcd to v3.7.1")
		n.repair()
		n.requireRuns(oldRelease, oldRelease)
		assert.Contains(t, n.Said(), "it is back at its snapshot")

		fix()
		require.NoError(t, n.handOver(newRelease))
		n.requireRuns(newRelease, newRelease)
		assert.Equal(t, "monday", n.EtcdData())
	})
}

func TestAFailedReturnToTheSnapshotIsTriedAgain(t *testing.T) {
	for _, call := range []string{"stop etcd", "etcdutl"} {
		subStory(t, call, func(t *testing.T) {
			n := lone(t)
			n.SetEtcdData("monday")
			n.FailOn("etcd Range", errInjected) // The new etcd runs, and has changed the data's format.
			require.Error(t, n.handOver(newRelease))

			n.failOnce(call, 1)
			require.ErrorIs(t, n.cluster().Repair().Run(t.Context()), errInjected)
			require.False(t, n.Root.Exists(state.Manifest(state.APIServerPod)), "no client may write yet")
			n.booted().requireRuns(oldRelease, oldRelease)
			assert.Equal(t, "monday", n.EtcdData())
		})
	}
}

// brokenMember returns three control planes, of which the last has moved to an etcd that doesn't start.
func brokenMember(t *testing.T) (a, b, c *node) {
	a, b, c = three(t)
	c.network.BreakImage(newRelease.Images.Etcd)
	require.ErrorContains(t, c.handOver(newRelease), "moving etcd")
	c.repair()
	require.Error(t, c.PodRuns(state.EtcdPod))
	return a, b, c
}

func TestAMemberThatDoesNotStartGetsItsOldManifestAndNoSnapshot(t *testing.T) {
	story(t, func(t *testing.T) {
		a, _, c := brokenMember(t)
		a.SetEtcdData("written meanwhile")
		require.NoError(t, c.undo(t.Context()))
		c.requireRuns(oldRelease, oldRelease)
		c.requireNoMoveLeft()
		assert.Equal(t, "written meanwhile", c.EtcdData())

		c.write(state.Manifest(state.EtcdPod), "")
		c.booted().requireRuns(oldRelease, oldRelease)
	})
}

func TestAnUndoThatCannotDecideKeepsTheOldManifestForTheNext(t *testing.T) {
	for name, interrupt := range map[string]func(t *testing.T, a, b, c *node) error{
		"the agent is stopped": func(t *testing.T, _, _, c *node) error {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			return c.undo(ctx)
		},
		"no peer answers": func(t *testing.T, a, b, c *node) error {
			for _, peer := range []*node{a, b} {
				peer.FreezeEtcd(true)
				defer peer.FreezeEtcd(false)
			}
			return c.undo(t.Context())
		},
		"the pod can't be stopped": func(t *testing.T, _, _, c *node) error {
			c.failOnce("stop etcd", 1)
			return c.undo(t.Context())
		},
	} {
		subStory(t, name, func(t *testing.T) {
			a, b, c := brokenMember(t)
			assert.Error(t, interrupt(t, a, b, c))
			require.NoError(t, c.undo(t.Context()))
			c.requireRuns(oldRelease, oldRelease)
		})
	}
}

func TestAnUndoLeavesAMemberThatRunsAtItsNewVersion(t *testing.T) {
	story(t, func(t *testing.T) {
		a, b, c := three(t)
		c.FailOn("etcd Range", errInjected)
		require.Error(t, c.handOver(newRelease))
		c.repair()
		a.PowerOff()
		b.PowerOff()
		require.NoError(t, c.undo(t.Context()), "it needs no peer")
		assert.Equal(t, newRelease.Images.Etcd, c.PodImage(state.EtcdPod))
		c.requireNoMoveLeft()
	})
}

func TestAnUndoNeverPutsTheOldEtcdOnDataOfTheNewFormat(t *testing.T) {
	story(t, func(t *testing.T) {
		a, b, c := three(t)
		require.NoError(t, a.handOver(newRelease))
		require.NoError(t, b.handOver(newRelease))
		c.FailOn("etcd Range", errInjected)
		require.Error(t, c.handOver(newRelease))
		fix := c.network.BreakImage(newRelease.Images.Etcd)
		c.PowerOff()
		c.repair()

		require.NoError(t, c.undo(t.Context()))
		c.requireNoMoveLeft()
		fix()
		c.requireRuns(oldRelease, newRelease)
	})
}

func TestARepeatedHandOverEndsTheMoveOfAMemberThatRuns(t *testing.T) {
	story(t, func(t *testing.T) {
		_, _, c := three(t)
		c.FailOn("etcd Range", errInjected)
		require.Error(t, c.handOver(newRelease))
		c.FailOn("etcd Range", nil)
		c.repair()
		require.NoError(t, c.handOver(newRelease))
		c.requireRuns(newRelease, newRelease)
		c.requireNoMoveLeft()
	})
}
