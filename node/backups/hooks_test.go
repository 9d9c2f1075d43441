//go:build linux

package backups

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// A hook stands in for the pause, so it must have a command, and a running container of its pod.
func FuzzHookOf(f *testing.F) {
	f.Add(`["sh", "-c", "sync"]`, `["true"]`, "db")
	f.Add(`["sync"]`, "", "")
	f.Add(`["sync"]`, "null", "")
	f.Add(`["sync"]`, "", "stopped")
	f.Add("sync", "", "other")
	running := corev1.ContainerState{Running: new(corev1.ContainerStateRunning)}
	f.Fuzz(func(t *testing.T, before, after, container string) {
		pod := new(corev1.Pod)
		pod.Annotations = map[string]string{annotationBefore: before, annotationAfter: after, annotationContainer: container}
		pod.Spec.Containers = []corev1.Container{{Name: "web"}, {Name: "db"}, {Name: "stopped"}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{
			{Name: "db", ContainerID: "cri://2", State: running},
			{Name: "stopped", ContainerID: "cri://3"},
			{Name: "web", ContainerID: "cri://1", State: running},
		}
		h, err := hookOf(pod)
		if h == nil {
			require.True(t, err != nil || before == "" || container == "stopped", "a hook is dropped without an error")
			return
		}
		require.NoError(t, err)
		require.NotEmpty(t, h.before)
		require.Equal(t, after != "", len(h.after) > 0)
		require.NotEmpty(t, h.containerID)
		require.Equal(t, map[string]string{"": "1", "web": "1", "db": "2"}[container], h.containerID)
	})
}
