package cri

import (
	"context"
	"errors"
	"slices"
	"time"

	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// RemoveFuturePods removes the sandboxes that were made later than now, or that have such a container, as happens when
// the clock goes back. The kubelet never probes such a container, and takes it for newer than any that replaces it.
//
// Pods that still run are first stopped as in StopPods, and plan is called only then. It returns how many those were.
func (c *Client) RemoveFuturePods(ctx context.Context, plan func() Shutdown) (stopped int, err error) {
	future, running, err := c.futureSandboxes(ctx)
	if err != nil {
		return 0, err
	}
	if len(running) > 0 {
		s := plan()
		pods := s.plan(running, c.Node)
		stopped, err = len(pods), c.stopInWaves(ctx, s, pods)
	}
	for _, id := range future {
		// CRI-O removes only a sandbox that has been stopped.
		_, failure := c.pods.StopPodSandbox(ctx, &runtime.StopPodSandboxRequest{PodSandboxId: id})
		if failure == nil {
			_, failure = c.pods.RemovePodSandbox(ctx, &runtime.RemovePodSandboxRequest{PodSandboxId: id})
		}
		err = errors.Join(err, failure)
	}
	return stopped, err
}

// futureSandboxes returns the sandboxes for RemoveFuturePods, and those of their containers that run.
func (c *Client) futureSandboxes(ctx context.Context) (ids []string, running []*runtime.Container, err error) {
	sandboxes, err := c.pods.ListPodSandbox(ctx, &runtime.ListPodSandboxRequest{})
	if err != nil {
		return nil, nil, err
	}
	containers, err := c.pods.ListContainers(ctx, &runtime.ListContainersRequest{})
	if err != nil {
		return nil, nil, err
	}
	now := time.Now().UnixNano()
	for _, sandbox := range sandboxes.Items {
		if sandbox.CreatedAt > now || slices.ContainsFunc(containers.Containers, func(c *runtime.Container) bool {
			return c.PodSandboxId == sandbox.Id && c.CreatedAt > now
		}) {
			ids = append(ids, sandbox.Id)
		}
	}
	for _, container := range containers.Containers {
		if container.State == runtime.ContainerState_CONTAINER_RUNNING && slices.Contains(ids, container.PodSandboxId) {
			running = append(running, container)
		}
	}
	return ids, running, nil
}
