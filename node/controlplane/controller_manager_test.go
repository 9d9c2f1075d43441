//go:build linux

package controlplane_test

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/kubeadmtest"
	"monok8s.io/monok8s/node/containers"
	"monok8s.io/monok8s/node/controlplane"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/nodetest"
)

type startedRuntime struct{ client containers.Client }

func (r startedRuntime) Client() containers.Client { return r.client }

func TestACrashingControllerManagerGetsANewKubeletOnceTheLockIsFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := nodetest.Install(t, nodetest.Options{})
		h, spec := m.Host(), kubeadmtest.Spec("box", "192.0.2.10")
		spec.KubeadmPatch = "{kind: ClusterConfiguration, controllerManager: " +
			"{extraArgs: [{name: " + kubeadmtest.UnknownFlag + ", value: x}]}}"
		cluster, lock := h.Cluster(spec), controlplane.NewLock()
		cluster.StopPod = m.Kubernetes.StopPod
		current := func() kubeadm.Cluster { return cluster }
		api := &kubeapi.Connection{Host: h, Cluster: current}
		kubelet := &controlplane.Kubelet{
			Host: h, Cluster: current, Supervisor: m.Supervisor, Runtime: startedRuntime{m.Runtime}, Lock: lock,
		}
		require.NoError(t, cluster.Setup().WriteFiles(t.Context()))
		require.NoError(t, cluster.SetElections(t.Context(), kubeadm.ElectionOff))
		require.NoError(t, kubelet.Ensure(t.Context()))
		require.NoError(t, api.ConnectAdmin())
		m.Take()

		whileLocked := func(event string, happen func()) {
			require.NoError(t, lock.Do(t.Context(), func() error {
				happen()
				time.Sleep(time.Minute)
				// Check before the lock is released: a retry is due at this very instant.
				assert.Empty(t, m.Take("stop kubelet", "start kubelet"), event)
				return nil
			}))
			time.Sleep(10 * time.Minute)
			assert.Equal(t, []string{"stop kubelet", "start kubelet"}, m.Take("stop kubelet", "start kubelet"), event)
		}
		manager := controlplane.ControllerManager{Host: h, Cluster: current, API: api, Kubelet: kubelet, Lock: lock}
		whileLocked("a boot", func() { require.NoError(t, manager.Start(t.Context())) })

		m.Cluster.API.Fail(func(*http.Request) error { return errors.New("etcd doesn't answer") })
		time.Sleep(time.Minute)
		whileLocked("the end of an outage", func() { m.Cluster.API.Fail(nil) })
	})
}
