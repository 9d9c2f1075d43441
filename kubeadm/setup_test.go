package kubeadm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/kubeadmtest"
	"monok8s.io/monok8s/kubeadm/state"
)

var firstBootCalls = []string{
	"kubeadm init phase preflight",
	"kubeadm init phase certs all",
	"kubeadm init phase kubeconfig all",
	"kubeadm init phase etcd local",
	"kubeadm init phase control-plane all",
	"kubeadm init phase kubelet-start",
	"kubeadm init phase kubelet-start --dry-run",
	"kubeadm init phase upload-config all",
	"kubeadm init phase mark-control-plane",
	"kubeadm init phase bootstrap-token --skip-token-print",
	"kubeadm init phase addon all",
}

func TestAFirstBootFormsAClusterAndALaterOneRunsNoPhase(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		assert.Equal(t, firstBootCalls, n.Calls())
		n.requireRuns(oldRelease, oldRelease)
		assert.True(t, kube.IsControlPlane(n.object()))
		assert.Equal(t, "10.244.0.0/24", n.object().Spec.PodCIDR)
		assert.Contains(t, n.read(state.KubeletKubeconfig), state.KubeletCert)

		n.SetEtcdData("monday")
		n.SetBootID("second")
		n.booted()
		assert.Empty(t, n.Calls())
		assert.Empty(t, n.Said())
		assert.Equal(t, "monday", n.EtcdData())
		assert.Equal(t, "second", n.object().Status.NodeInfo.BootID)
	})
}

func TestAFirstBootGoesOnAtThePhaseThatFailed(t *testing.T) {
	story(t, func(t *testing.T) {
		n := blank(t, kubeadmtest.NewCluster(t), 1)
		for i, call := range firstBootCalls {
			n.FailOn(call, errInjected)
			require.ErrorIs(t, n.boot(), errInjected)
			n.FailOn(call, nil)
			assert.Equal(t, firstBootCalls[max(0, i-1):i+1], n.Calls())
		}
		n.booted().requireRuns(oldRelease, oldRelease)
	})
}

func TestAHalfWrittenCertificateOfAFirstBootIsMadeAgain(t *testing.T) {
	story(t, func(t *testing.T) {
		n := blank(t, kubeadmtest.NewCluster(t), 1)
		n.failOnce("certs all", 1)
		require.ErrorContains(t, n.boot(), "phase certs")
		n.write(state.PKIDir+"/apiserver.crt", "-----BEGIN")
		n.booted().requireRuns(oldRelease, oldRelease)
	})
}

func TestAClusterIsFormedWithTheKeysOfItsConfig(t *testing.T) {
	story(t, func(t *testing.T) {
		set, err := keys.New()
		require.NoError(t, err)
		n := blank(t, kubeadmtest.NewCluster(t), 1)
		n.spec.ClusterKeys, n.spec.DisableKubeProxy = set.Text(), true
		n.booted()
		assert.Equal(t, string(set.CA()), n.read(state.CACert))
		assert.Contains(t, n.Calls(), "kubeadm init phase addon coredns")
	})
}

func TestADeletedNodeIsMarkedAsAControlPlaneAgain(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		require.NoError(t, n.network.API.Client().Nodes().Delete(t.Context(), "node-1", metav1.DeleteOptions{}))
		require.False(t, kube.IsControlPlane(n.booted().object()))
		require.NoError(t, n.cluster().Setup().MarkAgain())
		assert.True(t, kube.IsControlPlane(n.booted().object()))
	})
}

func TestTheKubeletGetsNewSettingsWhenItsPatchChanges(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		n.spec.KubeletPatch = "maxPods: 42"
		n.booted()
		files := n.Root.Glob(state.KubeletConfigDir + "/slot*")
		require.Len(t, files, 1)
		assert.Contains(t, n.read(n.Root.Name(files[0])), "maxPods: 42")
		assert.Contains(t, n.cluster().Kubelet().Service().Args, "--config="+files[0])
	})
}
