package kubeadm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/kubeadm/kubeadmtest"
	"monok8s.io/monok8s/kubeadm/state"
)

func TestAnUpgradeCanGoBackUntilItIsFinished(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		n.SetEtcdData("monday")
		require.NoError(t, n.handOver(newRelease))
		n.requireRuns(newRelease, newRelease)
		assert.Contains(t, n.storedConfig(), "kubernetesVersion: v1.37.2")
		assert.Contains(t, n.storedConfig(), "imageTag: 3.7.1-0")
		images, err := n.Root.ImagesInUse()
		require.NoError(t, err)
		assert.Subset(t, images, []string{oldRelease.Images.APIServer, newRelease.Images.APIServer})

		require.NoError(t, n.booted().cluster().Upgrade().Finish())
		assert.True(t, n.cluster().Upgrade().Ahead(), "the old release must keep the saved manifests")

		n.release = newRelease
		upgrade := n.booted().cluster().Upgrade()
		assert.Equal(t, newRelease.Version, upgrade.UpgradedTo())
		require.NoError(t, upgrade.Finish())
		assert.False(t, n.Root.Exists(state.BeforeUpgradeSet))
		assert.Equal(t, newRelease.Version, upgrade.UpgradedTo())
		assert.Equal(t, "v1.37.2", n.object().Status.NodeInfo.KubeletVersion)
		assert.Equal(t, "monday", n.EtcdData())

		n.Calls()
		require.NoError(t, upgrade.Addons(t.Context()))
		assert.Equal(t, []string{"kubeadm upgrade apply phase addon all"}, n.Calls())
	})
}

func TestAnUpgradeThatFailsInKubeadmCanBeRepeatedOrUndone(t *testing.T) {
	for _, call := range []string{"phase control-plane", "control-plane,upload-config", "control-plane,kubeconfig"} {
		subStory(t, call, func(t *testing.T) {
			n := lone(t)
			n.FailOn(call, errInjected)
			require.ErrorIs(t, n.handOver(newRelease), errInjected)
			assert.NotContains(t, n.storedConfig(), "v1.37.2", "other control planes would follow")
			n.repair()
			require.NoError(t, n.undo(t.Context()))
			n.requireRuns(oldRelease, newRelease)

			n.FailOn(call, nil)
			require.NoError(t, n.booted().handOver(newRelease))
			n.requireRuns(newRelease, newRelease)
		})
	}
}

func TestAFailedPreflightChangesNothing(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		n.FailOn("phase preflight", errInjected)
		require.ErrorIs(t, n.handOver(newRelease), errInjected)
		n.requireRuns(oldRelease, oldRelease)
	})
}

func TestAnUpgradeNeverTakesEtcdBack(t *testing.T) {
	story(t, func(t *testing.T) {
		n, next := lone(t), kubeadmtest.Release("v1.37.2", "3.6.11")
		require.NoError(t, n.handOver(next))
		n.requireRuns(next, oldRelease)
		assert.Contains(t, n.storedConfig(), "imageTag: 3.6.17-0")
	})
}

func TestLaterControlPlanesFollowTheFirst(t *testing.T) {
	story(t, func(t *testing.T) {
		a, b, c := three(t)
		require.NoError(t, a.handOver(newRelease))
		assert.Contains(t, a.Calls(), "kubeadm upgrade apply phase control-plane")
		for _, n := range []*node{b, c} {
			n.Calls()
			require.NoError(t, n.handOver(newRelease))
			assert.Equal(t, []string{
				"kubeadm init phase etcd local", "kubeadm upgrade node --skip-phases kubelet-config,addon",
			}, n.Calls())
			n.requireRuns(newRelease, newRelease)
		}
	})
}
