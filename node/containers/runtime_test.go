//go:build linux

package containers_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/containers"
	"monok8s.io/monok8s/node/nodetest"
)

func started(t *testing.T, m *nodetest.Machine) *containers.Runtime {
	h := m.Host()
	runtime := &containers.Runtime{
		Host: h, Engine: m.Runtime, Supervisor: m.Supervisor, Cluster: h, Connect: m.Runtime.Connect,
	}
	require.NoError(t, runtime.Start(t.Context()))
	m.Take()
	return runtime
}

func TestARuntimeThatKeepsStoppingHasItsStoreWipedOnce(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{})
	runtime := started(t, m)
	m.Supervisor.Crash("containerd", "exit status 1")
	require.Error(t, runtime.Start(t.Context()))
	assert.Equal(t, []string{"stop containerd", "wipe store", "start containerd"}, m.Take("stop", "wipe", "start"))
	require.NoError(t, runtime.Start(t.Context()))

	m.Supervisor.Crash("containerd", "exit status 1")
	require.Error(t, runtime.Start(t.Context()))
	assert.Empty(t, m.Take("wipe"))
}

func TestTheStoreIsKeptIfAnythingElseMayBeTheCause(t *testing.T) {
	patched := nodetest.Install(t, nodetest.Options{Spec: "runtimePatch: 'oom_score = 1'"})
	withPods := nodetest.Install(t, nodetest.Options{})
	withPods.WriteFile(paths.KubeletRan, "")
	for _, m := range []*nodetest.Machine{patched, withPods} {
		runtime := started(t, m)
		m.Supervisor.Crash("containerd", "exit status 1")
		require.Error(t, runtime.Start(t.Context()))
		assert.Empty(t, m.Take("wipe"))
	}
}
