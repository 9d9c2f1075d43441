//go:build linux

package node

import (
	"context"
	"net"
	"net/http"
	"time"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/internal/paths"
)

const pullTimeout = 15 * time.Minute

// seedImages copies the slot's images to data, and serves them from there.
func (n *node) seedImages(ctx context.Context) error {
	images := seed.Layout(paths.Images)
	if err := images.Import(ctx, "/"); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", seed.Address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: images, ReadHeaderTimeout: callTimeout}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	n.background.Go(func() { _ = server.Serve(listener) }) // It ends with Close.
	return nil
}

func (n *node) startRuntime(ctx context.Context) error {
	if n.runtime == nil {
		cluster := n.cluster.Load()
		service, err := cri.Containerd{
			ConfigDir:  paths.Run + "/containerd",
			Endpoint:   cluster.Spec.ContainerRuntimeEndpoint,
			PauseImage: cluster.Release.Images.Pause,
			Seeded:     cluster.Release.Images.All(),
		}.Configure()
		if err != nil {
			return err
		}
		if err := n.supervisor.Start(service); err != nil {
			return err
		}
		if n.runtime, err = cri.NewClient(cluster.Spec.ContainerRuntimeEndpoint); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return n.runtime.Ready(ctx)
}

func (n *node) pullImages(ctx context.Context) error {
	if n.spec().SkipImageCheck {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	// One at a time, so that a layer that they share is unpacked once.
	for _, ref := range n.release.Kubernetes.Images.All() {
		id, err := seed.Layout(paths.Images).ImageID(ref)
		if err == nil {
			err = n.runtime.EnsureImage(ctx, ref, id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
