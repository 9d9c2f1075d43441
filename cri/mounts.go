package cri

import (
	"context"
	"errors"
	"slices"
	"strings"

	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// StopContainersUsing stops the containers that have a folder of the host, or a part of it, as a volume. A container
// keeps what was mounted there when it started, so it must start again to see another disk. It returns their pods.
func (c *Client) StopContainersUsing(ctx context.Context, dir string) (pods []string, err error) {
	const graceSeconds = 10
	running, err := c.running(ctx)
	for _, container := range running {
		reply, failure := c.pods.ContainerStatus(ctx, &runtime.ContainerStatusRequest{ContainerId: container.Id})
		uses := slices.ContainsFunc(reply.GetStatus().GetMounts(), func(m *runtime.Mount) bool {
			return strings.HasPrefix(m.HostPath+"/", dir+"/")
		})
		if uses {
			_, failure = c.pods.StopContainer(ctx, &runtime.StopContainerRequest{ContainerId: container.Id, Timeout: graceSeconds})
			pods = append(pods, container.Labels[namespaceLabel]+"/"+container.Labels[podLabel])
		}
		err = errors.Join(err, failure)
	}
	slices.Sort(pods)
	return slices.Compact(pods), err
}
