package cri

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// The kubelet's labels on each container.
const namespaceLabel, podLabel = "io.kubernetes.pod.namespace", "io.kubernetes.pod.name"

// ErrUnreachable means that no connection to the runtime could be made.
var ErrUnreachable = errors.New("the runtime doesn't answer")

// Client talks to a container runtime.
type Client struct {
	// Node is the node's name, which is the suffix of its static pods' names.
	Node string

	pods   runtime.RuntimeServiceClient
	images runtime.ImageServiceClient
}

// NewClient returns a client of the runtime at a unix:// endpoint, which need
// not be running yet.
func NewClient(endpoint, node string) (*Client, error) {
	conn, err := grpc.NewClient(endpoint,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			// A boot waits for this.
			Backoff: backoff.Config{
				BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: 100 * time.Millisecond,
			},
			MinConnectTimeout: 20 * time.Second,
		}))
	if err != nil {
		return nil, err
	}
	return &Client{node, runtime.NewRuntimeServiceClient(conn), runtime.NewImageServiceClient(conn)}, nil
}

// Ready returns nil if the runtime can run containers.
func (c *Client) Ready(ctx context.Context) error {
	reply, err := c.pods.Status(ctx, &runtime.StatusRequest{})
	if status.Code(err) == codes.Unavailable {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	} else if err != nil {
		return fmt.Errorf("the runtime doesn't answer: %w", err)
	}
	for _, condition := range reply.GetStatus().GetConditions() {
		if condition.Type == runtime.RuntimeReady && !condition.Status {
			return fmt.Errorf("the runtime is not ready: %s", condition.Message)
		}
	}
	return nil
}

// HasSandbox reports whether any pod's sandbox is running. No sandbox survives a reboot.
func (c *Client) HasSandbox(ctx context.Context) (bool, error) {
	reply, err := c.pods.ListPodSandbox(ctx, &runtime.ListPodSandboxRequest{
		Filter: &runtime.PodSandboxFilter{State: &runtime.PodSandboxStateValue{State: runtime.PodSandboxState_SANDBOX_READY}},
	})
	return len(reply.GetItems()) > 0, err
}

// EnsureImage pulls an image unless the runtime has it under that ID, the hex digest of its config. The tag isn't
// enough, because it stays the same between revisions of a release. With no ID, any image of that name is accepted.
func (c *Client) EnsureImage(ctx context.Context, ref, id string) error {
	image := &runtime.ImageSpec{Image: ref}
	present := func() (bool, error) {
		reply, err := c.images.ImageStatus(ctx, &runtime.ImageStatusRequest{Image: image})
		has := strings.TrimPrefix(reply.GetImage().GetId(), "sha256:")
		return has != "" && (id == "" || has == id), err
	}
	ok, err := present()
	if err == nil && !ok {
		if _, err = c.images.PullImage(ctx, &runtime.PullImageRequest{Image: image}); err == nil {
			ok, err = present()
		}
	}
	if err == nil && !ok {
		err = errors.New("the runtime pulled a different image than the release's")
	}
	if err != nil {
		return fmt.Errorf("image %s: %w", ref, err)
	}
	return nil
}

// RemoveImage removes an image. It does nothing if the runtime doesn't have it.
func (c *Client) RemoveImage(ctx context.Context, ref string) error {
	_, err := c.images.RemoveImage(ctx, &runtime.RemoveImageRequest{Image: &runtime.ImageSpec{Image: ref}})
	return err
}
