package kubeadm_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/kubeadmtest"
	"monok8s.io/monok8s/kubeadm/state"
)

func TestAWorkerJoinsAndThenNeedsNoToken(t *testing.T) {
	story(t, func(t *testing.T) {
		w := first(t).invite(2, v1alpha1.RoleWorker).booted()
		assert.False(t, kube.IsControlPlane(w.object()))
		assert.Equal(t, v1alpha1.TaintBootstrap, w.object().Spec.Taints[0].Key)
		assert.False(t, w.Root.Exists(state.BootstrapKubeconfig))

		time.Sleep(2 * day)
		client, err := w.booted().cluster().API().Kubelet()
		require.NoError(t, err)
		_, err = client.Nodes().Get(t.Context(), "node-2", metav1.GetOptions{})
		assert.NoError(t, err)
	})
}

func newKeys(t *testing.T) string {
	set, err := keys.New()
	require.NoError(t, err)
	return set.Text()
}

func TestARefusedNodeSaysWhatToCorrect(t *testing.T) {
	story(t, func(t *testing.T) {
		a := first(t)
		for want, misconfigure := range map[string]func(*node){
			"spec.discoveryTokenCACertHash": func(n *node) { n.spec.DiscoveryTokenCACertHash = "sha256:00" },
			"spec.bootstrapToken":           func(n *node) { n.spec.BootstrapToken = "ghijkl.0123456789abcdef" },
			"spec.clusterKeys: the cluster": func(n *node) { n.spec.ClusterKeys = newKeys(t) },
			"install a release of v1.36.3":  func(n *node) { n.release = newRelease },
		} {
			for _, role := range []v1alpha1.ClusterRole{v1alpha1.RoleWorker, v1alpha1.RoleControlPlane} {
				n := a.invite(2, role)
				misconfigure(n)
				err := n.cluster().Join().Discover(t.Context())
				assert.ErrorContains(t, err, want)
				assert.True(t, retry.IsPermanent(err), want)
				progress, err := n.cluster().Join().Progress()
				require.NoError(t, err)
				assert.False(t, progress.Joins, want)
			}
		}
	})
}

func TestOnlyAWorkerMayBeOlderThanItsCluster(t *testing.T) {
	story(t, func(t *testing.T) {
		a := first(t)
		discover := func(role v1alpha1.ClusterRole, version string) error {
			n := a.invite(2, role)
			n.release = kubeadmtest.Release(version, "3.6.17")
			return n.cluster().Join().Discover(t.Context())
		}
		assert.NoError(t, discover(v1alpha1.RoleWorker, "v1.33.0"))
		assert.ErrorContains(t, discover(v1alpha1.RoleWorker, "v1.32.9"), "the cluster runs Kubernetes v1.36.3")
		assert.ErrorContains(t, discover(v1alpha1.RoleControlPlane, "v1.36.2"), "the cluster runs Kubernetes v1.36.3")
	})
}

func TestANodeWaitsForAClusterThatIsOffOrUnfinished(t *testing.T) {
	story(t, func(t *testing.T) {
		a := blank(t, kubeadmtest.NewCluster(t), 1)
		a.spec.APIServerEndpoint, a.spec.BootstrapToken = endpoint, token
		a.failOnce("bootstrap-token", 1)
		require.Error(t, a.boot())
		w := a.invite(2, v1alpha1.RoleWorker)
		require.ErrorContains(t, w.boot(), "still being formed")

		a.PowerOff()
		err := w.boot()
		require.ErrorContains(t, err, "waiting for the cluster at "+endpoint)
		require.False(t, retry.IsPermanent(err))
		a.booted()
		w.booted()
	})
}

func TestAControlPlaneNeedsTheKeysThatTheClusterOffers(t *testing.T) {
	story(t, func(t *testing.T) {
		a := first(t)
		secrets := a.network.API.Client().Secrets(metav1.NamespaceSystem)
		require.NoError(t, secrets.Delete(t.Context(), kubeadm.UploadedKeys, metav1.DeleteOptions{}))
		b := a.invite(2, v1alpha1.RoleControlPlane)
		require.ErrorContains(t, b.boot(), "the cluster has no keys on offer")

		require.NoError(t, a.cluster().Setup().UploadKeys(t.Context(), "another"))
		require.ErrorContains(t, b.boot(), "spec.controlPlaneCertKey doesn't open the keys")
		b.spec.ControlPlaneCertKey = "another"
		assert.Equal(t, a.read(state.PKIDir+"/ca.key"), b.booted().read(state.PKIDir+"/ca.key"))
	})
}

func TestAControlPlaneWithTheClustersKeysNeedsNoToken(t *testing.T) {
	story(t, func(t *testing.T) {
		a := blank(t, kubeadmtest.NewCluster(t), 1)
		a.spec.APIServerEndpoint, a.spec.ClusterKeys = endpoint, newKeys(t)
		b := blank(t, a.booted().network, 2)
		b.spec.APIServerEndpoint, b.spec.ClusterKeys, b.spec.InitControlPlane = endpoint, a.spec.ClusterKeys, new(false)
		b.booted().requireRuns(oldRelease, oldRelease)
		assert.NotContains(t, strings.Join(b.Calls(), "\n"), "download-certs")
	})
}

func TestANodeMustSuitTheWayItsClusterWasFormed(t *testing.T) {
	story(t, func(t *testing.T) {
		a := blank(t, kubeadmtest.NewCluster(t), 1)
		a.spec.APIServerEndpoint, a.spec.BootstrapToken, a.spec.SlowHardware = endpoint, token, true
		a.spec.PodSubnetIPv6, a.spec.Network.ManagementIPv6CIDR = "fd00:10::/56", "2001:db8::1/64"
		b := a.booted().invite(2, v1alpha1.RoleControlPlane)
		assert.Equal(t, "2001:db8::1", a.object().Status.Addresses[1].Address)
		assert.ErrorContains(t, b.boot(), "the node needs an IPv6 address")
		b.spec.Network.ManagementIPv6CIDR = "2001:db8::2/64"
		assert.ErrorContains(t, b.boot(), "elects no leaders")
	})
}
