package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"monok8s.io/monok8s/internal/text"
)

// ErrCrashing means that a container has failed in this boot, and not just at its pod's first start.
var ErrCrashing = errors.New("keeps stopping")

// containersOf lists the containers of a pod of the control plane, in any state.
func (c *Client) containersOf(ctx context.Context, name string) ([]*runtime.Container, error) {
	reply, err := c.pods.ListContainers(ctx, &runtime.ListContainersRequest{Filter: &runtime.ContainerFilter{
		LabelSelector: map[string]string{namespaceLabel: "kube-system", "io.kubernetes.container.name": name},
	}})
	var own []*runtime.Container
	for _, container := range reply.GetContainers() {
		// A user's pod may have a container of the same name.
		if container.Labels[podLabel] == name+"-"+c.Node {
			own = append(own, container)
		}
	}
	return own, err
}

// StopStaticPod stops a pod of the control plane. If its manifest is there, a kubelet that runs starts it again.
func (c *Client) StopStaticPod(ctx context.Context, name string) error {
	// An API server would wait a minute for its watches.
	const graceSeconds = 5
	containers, err := c.containersOf(ctx, name)
	for _, container := range containers {
		if err == nil && container.State != runtime.ContainerState_CONTAINER_EXITED {
			if _, err = c.pods.StopContainer(ctx,
				&runtime.StopContainerRequest{ContainerId: container.Id, Timeout: graceSeconds}); err == nil {
				_, err = c.pods.StopPodSandbox(ctx, &runtime.StopPodSandboxRequest{PodSandboxId: container.PodSandboxId})
			}
		}
	}
	if err != nil {
		return fmt.Errorf("stopping %s: %w", name, err)
	}
	return nil
}

// StopDNSPods stops the sandboxes of the cluster's DNS on this node. The kubelet then makes new ones, each with a new
// copy of the node's resolv.conf. It returns how many there were.
func (c *Client) StopDNSPods(ctx context.Context) (int, error) {
	reply, err := c.pods.ListPodSandbox(ctx, &runtime.ListPodSandboxRequest{Filter: &runtime.PodSandboxFilter{
		State:         &runtime.PodSandboxStateValue{State: runtime.PodSandboxState_SANDBOX_READY},
		LabelSelector: map[string]string{namespaceLabel: "kube-system", "k8s-app": "kube-dns"},
	}})
	for _, sandbox := range reply.GetItems() {
		_, failure := c.pods.StopPodSandbox(ctx, &runtime.StopPodSandboxRequest{PodSandboxId: sandbox.Id})
		err = errors.Join(err, failure)
	}
	return len(reply.GetItems()), err
}

// StaticPodRuns returns nil if a pod of the control plane is running. For one that keeps failing, the error has the
// last line of its log.
func (c *Client) StaticPodRuns(ctx context.Context, name string) error {
	containers, err := c.containersOf(ctx, name)
	if err != nil {
		return err
	}
	var newest *runtime.Container
	for _, container := range containers {
		if container.State == runtime.ContainerState_CONTAINER_RUNNING {
			return nil
		}
		if container.CreatedAt > newest.GetCreatedAt() {
			newest = container
		}
	}
	if newest == nil {
		return fmt.Errorf("%s has not started", name)
	}
	// A sandbox from an earlier boot isn't ready, and the exits of its containers are irrelevant.
	sandbox, err := c.pods.PodSandboxStatus(ctx, &runtime.PodSandboxStatusRequest{PodSandboxId: newest.PodSandboxId})
	if err != nil || sandbox.Status.GetState() != runtime.PodSandboxState_SANDBOX_READY {
		return fmt.Errorf("%s has not started in this boot", name)
	}
	reply, err := c.pods.ContainerStatus(ctx, &runtime.ContainerStatusRequest{ContainerId: newest.Id})
	if err != nil || reply.Status.GetExitCode() == 0 || newest.Metadata.GetAttempt() == 0 {
		return fmt.Errorf("%s is not running", name)
	}
	return fmt.Errorf("%s %w: %s", name, ErrCrashing, lastWords(reply.Status.LogPath))
}

// Outcome reports whether a static pod of kube-system that runs once has ended. If it failed, the error is the last line
// of its log.
func (c *Client) Outcome(ctx context.Context, name string) (ended bool, err error) {
	containers, err := c.containersOf(ctx, name)
	if err != nil || len(containers) == 0 || containers[0].State != runtime.ContainerState_CONTAINER_EXITED {
		return false, err
	}
	reply, err := c.pods.ContainerStatus(ctx, &runtime.ContainerStatusRequest{ContainerId: containers[0].Id})
	if err != nil {
		return false, err
	}
	if reply.Status.GetExitCode() != 0 {
		return true, errors.New(cmp.Or(reply.Status.Message, lastWords(reply.Status.LogPath)))
	}
	return true, nil
}

// lastWords returns the line of a container's log that says why it ended.
func lastWords(log string) string {
	const tail, limit = 64 << 10, 300
	file, err := os.Open(log)
	if err != nil {
		return "it left no log"
	}
	defer file.Close()
	_, _ = file.Seek(-tail, io.SeekEnd) // A shorter log is read whole.
	data, _ := io.ReadAll(file)
	words := "its log is empty"
	for line := range strings.Lines(string(data)) {
		// A line is a time, a stream, a flag and the text.
		if fields := strings.SplitN(strings.TrimSpace(line), " ", 4); len(fields) == 4 {
			words = fields[3]
		}
		if strings.HasPrefix(words, "panic: ") {
			break // A stack trace follows.
		}
	}
	return text.Truncate(words, limit)
}
