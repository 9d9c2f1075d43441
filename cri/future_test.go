package cri

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

type runtimeWithSandboxes struct {
	slowRuntime
	sandboxes []*runtime.PodSandbox
}

// addPod adds a pod with one container. Both times are counted from now.
func (r *runtimeWithSandboxes) addPod(namespace, name string, sandboxMade, containerMade time.Duration, runs bool) {
	r.add(namespace, name, name, 30, "")
	container := r.containers[len(r.containers)-1]
	container.PodSandboxId, container.CreatedAt = name, time.Now().Add(containerMade).UnixNano()
	if runs {
		container.State = runtime.ContainerState_CONTAINER_RUNNING
	}
	r.sandboxes = append(r.sandboxes, &runtime.PodSandbox{Id: name, CreatedAt: time.Now().Add(sandboxMade).UnixNano()})
}

func (r *runtimeWithSandboxes) removeFuturePods(t *testing.T) int {
	r.start = time.Now()
	stopped, err := (&Client{Node: "box", pods: r}).RemoveFuturePods(t.Context(), func() Shutdown {
		r.record("plan")
		return Shutdown{Grace: time.Minute, Flush: func() {}}
	})
	require.NoError(t, err)
	return stopped
}

func (r *runtimeWithSandboxes) ListPodSandbox(
	context.Context, *runtime.ListPodSandboxRequest, ...grpc.CallOption,
) (*runtime.ListPodSandboxResponse, error) {
	return &runtime.ListPodSandboxResponse{Items: r.sandboxes}, nil
}

func (r *runtimeWithSandboxes) StopPodSandbox(
	context.Context, *runtime.StopPodSandboxRequest, ...grpc.CallOption,
) (*runtime.StopPodSandboxResponse, error) {
	return nil, nil
}

func (r *runtimeWithSandboxes) RemovePodSandbox(
	_ context.Context, request *runtime.RemovePodSandboxRequest, _ ...grpc.CallOption,
) (*runtime.RemovePodSandboxResponse, error) {
	r.record("remove %s", request.PodSandboxId)
	return nil, nil
}

func TestPodsThatStartedUnderAFastClockAreStoppedInOrderAndRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r runtimeWithSandboxes
		r.addPod("kube-system", "etcd-box", 8*time.Hour, 8*time.Hour, true)
		r.addPod("shop", "restarted", -time.Hour, 8*time.Hour, true)
		r.addPod("shop", "older", -time.Hour, -time.Hour, true)
		assert.Equal(t, 2, r.removeFuturePods(t))
		assert.Equal(t, []string{
			"at 0 s plan", "at 0 s stop restarted within 30 s", "at 10 s stop etcd-box within 15 s",
			"at 20 s remove etcd-box", "at 20 s remove restarted",
		}, r.events)
	})
}

func TestABootWithAClockThatIsBehindRemovesTheLastBootsPodsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r runtimeWithSandboxes
		r.addPod("shop", "late", 20*time.Minute, 20*time.Minute, false)
		r.addPod("shop", "early", -time.Hour, -time.Hour, false)
		assert.Zero(t, r.removeFuturePods(t))
		assert.Equal(t, []string{"at 0 s remove late"}, r.events)
	})
}
