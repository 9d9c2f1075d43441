//go:build linux

package kubeapi

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/testkit/fakeapi"
	"monok8s.io/monok8s/kubeadm"
)

func TestAPodHasEndedOnlyIfItIsDeletedOrHasFinished(t *testing.T) {
	api := fakeapi.New()
	for name, phase := range map[string]corev1.PodPhase{"app": corev1.PodRunning, "job": corev1.PodSucceeded} {
		pod := new(corev1.Pod)
		pod.Namespace, pod.Name, pod.Spec.NodeName, pod.Status.Phase = "shop", name, "box", phase
		api.Put(pod)
	}
	c := Connection{Cluster: func() (cluster kubeadm.Cluster) {
		cluster.Spec.NodeName = "box"
		return cluster
	}}
	c.own.Store(api.Client())
	pods, err := c.OwnPods(t.Context())
	require.NoError(t, err)
	uids := map[string]string{"static": "unknown"}
	for _, pod := range pods {
		uids[pod.Name] = string(pod.UID)
	}

	api.Fail(func(r *http.Request) error {
		if r.Method == http.MethodDelete {
			return errors.New("refused")
		}
		return nil
	})
	ended, err := c.DeleteOwnPod(t.Context(), uids["app"])
	require.ErrorContains(t, err, "refused")
	assert.False(t, ended)

	api.Fail(nil)
	for name, want := range map[string]bool{"app": true, "job": true, "static": false} {
		ended, err := c.DeleteOwnPod(t.Context(), uids[name])
		require.NoError(t, err)
		assert.Equal(t, want, ended, name)
	}
	left, err := c.OwnPods(t.Context())
	require.NoError(t, err)
	require.Len(t, left, 1)
	assert.Equal(t, "job", left[0].Name)
}
