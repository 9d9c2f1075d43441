package kubeadm

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
)

// letIn returns a node as Discover leaves it, by a record of ClusterFormat 1.
func letIn(t *testing.T, role v1alpha1.ClusterRole) Cluster {
	c := newCluster(t)
	golden, err := os.ReadFile("testdata/joined-1.json")
	require.NoError(t, err)
	require.NoError(t, c.updateJournal(func(r *record) {
		require.NoError(t, json.Unmarshal(golden, r))
		again, err := json.Marshal(r)
		require.NoError(t, err)
		require.JSONEq(t, string(golden), string(again))
		r.Identity.Role = role
	}))
	c.Spec.ClusterRole = role
	return c
}

func TestAWorkerStartsItsJoinAgainWithANewTokenUntilItHasACertificate(t *testing.T) {
	c := letIn(t, v1alpha1.RoleWorker)
	require.NoError(t, c.WriteFiles(t.Context()))
	assert.Equal(t, []string{"preflight", "kubelet-start"}, phasesRun(t, c))
	c.Spec.BootstrapToken = "ghijkl.0123456789abcdef"
	require.NoError(t, c.WriteFiles(t.Context()))
	assert.Equal(t, []string{"kubelet-start"}, phasesRun(t, c))

	require.NoError(t, c.once(kubeletFinalized, func() error { return nil }))
	c.Spec.BootstrapToken = token
	require.NoError(t, c.WriteFiles(t.Context()))
	assert.Empty(t, phasesRun(t, c))

	c.Say = t.Logf
	put(t, c, kubeletCert, "")
	require.NoError(t, c.RepairKubelet(version.MustParse("v1.36.3"), false))
	standing, err := c.Standing()
	require.NoError(t, err)
	assert.Equal(t, Standing{Joins: true, Found: true, Discovers: true}, standing)
	require.NoError(t, c.WriteFiles(t.Context()))
	assert.Equal(t, []string{"kubelet-start"}, phasesRun(t, c))
}

func TestAJoiningControlPlaneMakesNoCAAndNoEtcdOfItsOwn(t *testing.T) {
	c := letIn(t, v1alpha1.RoleControlPlane)
	require.NoError(t, c.WriteFiles(t.Context()))
	calls := content(t, c, "calls")
	assert.Contains(t, calls, "join phase control-plane-prepare download-certs")
	assert.NotContains(t, calls, "init phase certs")
	assert.NotContains(t, calls, "etcd")
	assert.ErrorContains(t, c.AdviseRestore(os.ErrNotExist), "install this node afresh")
}

func TestOnlyAClusterWithoutAnEndpointTakesAVirtualIP(t *testing.T) {
	spec := newCluster(t).Spec
	named := identityOf(spec)
	spec.APIServerEndpoint = ""
	bare := identityOf(spec)
	spec.APIServerEndpoint, spec.VirtualIP = "192.0.2.5", "192.0.2.5"
	assert.NoError(t, bare.Admit(spec))
	assert.ErrorContains(t, named.Admit(spec), "spec.apiServerEndpoint")
	spec.VirtualIP = ""
	assert.ErrorContains(t, bare.Admit(spec), "spec.apiServerEndpoint")
}

func TestAWorkersEndpointGoesBackWithItsConfig(t *testing.T) {
	c := letIn(t, v1alpha1.RoleWorker)
	require.NoError(t, c.once(kubeletFinalized, func() error { return nil }))
	put(t, c, KubeletKubeconfig, "clusters: [{name: home, cluster: {server: old}}]")
	for _, endpoint := range []string{"tried.example.com", c.Spec.APIServerEndpoint} {
		c.Spec.APIServerEndpoint = endpoint
		require.NoError(t, c.WriteFiles(t.Context()))
		assert.Contains(t, content(t, c, KubeletKubeconfig), "server: https://"+endpoint)
	}
}
