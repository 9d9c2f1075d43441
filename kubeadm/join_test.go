package kubeadm

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/state"
)

// admitted returns a node as Discover leaves it. Its journal has a record of cluster format 1.
func admitted(t *testing.T, role v1alpha1.ClusterRole) Cluster {
	c := newCluster(t)
	golden, err := os.ReadFile("testdata/joined-1.json")
	require.NoError(t, err)
	require.NoError(t, c.journal().Update(func(r *state.Record) {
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
	c := admitted(t, v1alpha1.RoleWorker)
	require.NoError(t, c.Setup().WriteFiles(t.Context()))
	assert.Equal(t, []string{"preflight", "kubelet-start"}, phasesRun(t, c))
	c.Spec.BootstrapToken = "ghijkl.0123456789abcdef"
	require.NoError(t, c.Setup().WriteFiles(t.Context()))
	assert.Equal(t, []string{"kubelet-start"}, phasesRun(t, c))

	require.NoError(t, c.journal().Update(func(r *state.Record) { r.MarkDone(state.PhaseKubeletFinalize) }))
	c.Spec.BootstrapToken = token
	require.NoError(t, c.Setup().WriteFiles(t.Context()))
	assert.Empty(t, phasesRun(t, c))

	c.Say = t.Logf
	put(t, c, state.KubeletCert, "")
	require.NoError(t, c.Kubelet().Repair(version.MustParse("v1.36.3"), false))
	progress, err := c.Join().Progress()
	require.NoError(t, err)
	assert.Equal(t, Progress{Joins: true, Found: true, NeedsDiscovery: true}, progress)
	require.NoError(t, c.Setup().WriteFiles(t.Context()))
	assert.Equal(t, []string{"kubelet-start"}, phasesRun(t, c))
}

func TestAJoiningControlPlaneMakesNoCAAndNoEtcdOfItsOwn(t *testing.T) {
	c := admitted(t, v1alpha1.RoleControlPlane)
	require.NoError(t, c.Setup().WriteFiles(t.Context()))
	calls := content(t, c, "calls")
	assert.Contains(t, calls, "join phase control-plane-prepare download-certs")
	assert.NotContains(t, calls, "init phase certs")
	assert.NotContains(t, calls, "etcd")
	assert.ErrorContains(t, c.Backups().Advise(os.ErrNotExist), "install this node afresh")
}

func TestOnlyAClusterWithoutAnEndpointTakesAVirtualIP(t *testing.T) {
	spec := newCluster(t).Spec
	named := state.IdentityOf(spec)
	spec.APIServerEndpoint = ""
	bare := state.IdentityOf(spec)
	spec.APIServerEndpoint, spec.VirtualIP = "192.0.2.5", "192.0.2.5"
	assert.NoError(t, bare.Admit(spec, ""))
	assert.ErrorContains(t, named.Admit(spec, ""), "spec.apiServerEndpoint")
	spec.VirtualIP = ""
	assert.ErrorContains(t, bare.Admit(spec, ""), "spec.apiServerEndpoint")
}

func TestAWorkersEndpointGoesBackWithItsConfig(t *testing.T) {
	c := admitted(t, v1alpha1.RoleWorker)
	require.NoError(t, c.journal().Update(func(r *state.Record) { r.MarkDone(state.PhaseKubeletFinalize) }))
	put(t, c, state.KubeletKubeconfig, "clusters: [{name: home, cluster: {server: old}}]")
	for _, endpoint := range []string{"tried.example.com", c.Spec.APIServerEndpoint} {
		c.Spec.APIServerEndpoint = endpoint
		require.NoError(t, c.Setup().WriteFiles(t.Context()))
		assert.Contains(t, content(t, c, state.KubeletKubeconfig), "server: https://"+endpoint)
	}
}
