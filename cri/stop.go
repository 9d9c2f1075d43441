package cri

import (
	"context"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// A wave is the containers that stop together. Each wave may need the later
// ones while it stops.
type wave int

const (
	workloads wave = iota
	systemPods
	etcd
	waves
)

// longestGrace is the longest grace period in each wave. The sum is less than init gives the agent for a shutdown.
var longestGrace = [waves]time.Duration{
	workloads: 30 * time.Second, systemPods: 10 * time.Second, etcd: 15 * time.Second,
}

// StopPods stops every container gracefully, etcd last. The kubelet would do
// this only under systemd, and must be stopped first or it starts them again.
func (c *Client) StopPods(ctx context.Context) error {
	running, err := c.running(ctx)
	if err != nil {
		return err
	}
	var failures []error
	for w, stops := range planStop(running) {
		// Limit each wave, so that a container that won't stop doesn't use up etcd's time.
		ctx, cancel := context.WithTimeout(ctx, longestGrace[w]+5*time.Second)
		var group errgroup.Group
		for _, stop := range stops {
			group.Go(func() error {
				_, err := c.pods.StopContainer(ctx, stop)
				return err
			})
		}
		failures = append(failures, group.Wait())
		cancel()
	}
	return errors.Join(failures...)
}

func (c *Client) running(ctx context.Context) ([]*runtime.Container, error) {
	reply, err := c.pods.ListContainers(ctx, &runtime.ListContainersRequest{
		Filter: &runtime.ContainerFilter{State: &runtime.ContainerStateValue{State: runtime.ContainerState_CONTAINER_RUNNING}},
	})
	return reply.GetContainers(), err
}

func planStop(containers []*runtime.Container) (plan [waves][]*runtime.StopContainerRequest) {
	for _, container := range containers {
		w := workloads
		if container.Labels[namespaceLabel] == "kube-system" {
			w = systemPods
			if container.GetMetadata().GetName() == "etcd" {
				w = etcd
			}
		}
		grace := int64(longestGrace[w].Seconds())
		if own, err := strconv.ParseInt(container.Annotations["io.kubernetes.pod.terminationGracePeriod"],
			10, 64); err == nil {
			grace = min(grace, own)
		}
		plan[w] = append(plan[w], &runtime.StopContainerRequest{ContainerId: container.Id, Timeout: grace})
	}
	return plan
}
