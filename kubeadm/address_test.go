package kubeadm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/state"
)

func (n *node) moveTo(address string) {
	n.t.Helper()
	require.NoError(n.t, n.Root.Journal().ChangeAddress(address))
	n.spec.APIServerAdvertiseAddress = address
}

// requireEndpoint checks the address that the admin, kube-proxy and joining nodes use.
func (n *node) requireEndpoint(host string) {
	n.t.Helper()
	for _, kubeconfig := range []string{
		n.read(state.AdminKubeconfig),
		n.configMap(metav1.NamespacePublic, "cluster-info"),
		n.configMap(metav1.NamespaceSystem, "kube-proxy"),
	} {
		require.Contains(n.t, kubeconfig, "https://"+host+":6443")
	}
}

func TestALoneNodeMovesToANewAddressWhateverFailsOnTheWay(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		n.moveTo("192.0.2.20")
		for _, call := range []string{"stop etcd", "etcd MemberUpdate"} {
			n.failOnce(call, 1)
			require.ErrorContains(t, n.boot(), "to 192.0.2.20: "+errInjected.Error())
		}
		n.booted().requireEndpoint("192.0.2.20")
		assert.Equal(t, "192.0.2.20", kube.AddressOf(n.object()))
		members, err := n.cluster().Etcd().Members(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "192.0.2.20", members[0].Address)
		assert.True(t, members[0].Healthy)
		assert.Equal(t, "The cluster now knows this node by 192.0.2.20", n.booted().Said())
	})
}

func TestAMoveLeavesAKubeProxyOfTheUsersOwnAlone(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		n.network.API.Put(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kube-proxy"},
			Data:       map[string]string{"config.conf": "mode: ipvs"},
		})
		n.moveTo("192.0.2.20")
		assert.Equal(t, "map[config.conf:mode: ipvs]", n.booted().configMap(metav1.NamespaceSystem, "kube-proxy"))
	})
}

func TestAnUndoAfterAMoveKeepsTheNewAddress(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		require.NoError(t, n.handOver(newRelease))
		n.moveTo("192.0.2.20")
		require.NoError(t, n.booted().undo(t.Context()))
		n.requireRuns(oldRelease, newRelease)
		assert.Contains(t, n.read(state.Manifest(state.APIServerPod)), "192.0.2.20")
	})
}

func TestOnlyAWorkerMovesInAClusterOfSeveral(t *testing.T) {
	story(t, func(t *testing.T) {
		a := first(t)
		w := a.invite(2, v1alpha1.RoleWorker)
		require.ErrorContains(t, w.Root.Journal().ChangeAddress("192.0.2.20"), "no cluster yet")
		w.booted().moveTo("192.0.2.20")
		assert.Equal(t, "192.0.2.20", kube.AddressOf(w.booted().object()))

		require.NoError(t, a.Root.Journal().SetOthers(true))
		assert.ErrorContains(t, a.Root.Journal().ChangeAddress("192.0.2.30"), "other nodes know only the old one")
		b := a.invite(3, v1alpha1.RoleControlPlane).booted()
		assert.ErrorContains(t, b.Root.Journal().ChangeAddress("192.0.2.30"), "etcd's other members, at 192.0.2.1")
	})
}

func TestAClusterWithoutAnEndpointMovesToAVirtualIP(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		n.spec.APIServerEndpoint, n.spec.VirtualIP = "192.0.2.5", "192.0.2.5"
		n.failOnce("certs apiserver", 1)
		require.ErrorContains(t, n.boot(), "adding the virtual IP")

		n.booted().requireEndpoint("192.0.2.5")
		assert.Contains(t, n.storedConfig(), "controlPlaneEndpoint: 192.0.2.5:6443")
		clients := n.cluster().API()
		clients.Address = "192.0.2.5"
		admin, err := clients.Admin()
		require.NoError(t, err)
		_, err = admin.Get(t.Context(), "/readyz")
		assert.NoError(t, err)
		n.Calls()
		assert.Empty(t, n.booted().Calls())
	})
}
