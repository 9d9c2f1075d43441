//go:build linux

package controlplane_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/kubeadmtest"
	"monok8s.io/monok8s/node/controlplane"
	"monok8s.io/monok8s/node/nodetest"
)

// An undo of an upgrade ends by starting the kubelet, also when a shutdown has cancelled it.
func TestTheKubeletIsNotStartedOnceTheAgentIsStopping(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{})
	h := m.Host()
	cluster := h.Cluster(kubeadmtest.Spec("box", "192.0.2.10"))
	require.NoError(t, cluster.Setup().WriteFiles(t.Context()))
	kubelet := controlplane.Kubelet{
		Host: h, Cluster: func() kubeadm.Cluster { return cluster }, Supervisor: m.Supervisor, Lock: controlplane.NewLock(),
	}
	require.NoError(t, kubelet.Ensure(t.Context()))
	require.Equal(t, []string{"start kubelet"}, m.Take("start"))
	kubelet.Stop()

	h.Restart("the test asks")
	assert.ErrorContains(t, kubelet.Start(), "the agent is stopping")
	assert.Empty(t, m.Take("start"))
}
