//go:build linux

package node

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/paths"
)

const pullTimeout = 15 * time.Minute

// seededRefs lists the images that came with the release. A system with its own init may have none.
func seededRefs() ([]string, error) {
	refs, err := seed.Layout(paths.SlotImages).Refs()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return refs, err
}

// seedImages copies the slot's images to data, and serves them from there. If it
// fails, the runtime may still have those that the cluster needs.
func (n *node) seedImages(ctx context.Context) error {
	if len(n.seeded) == 0 {
		return nil
	}
	images := seed.Layout(paths.Images)
	if !n.serving {
		if err := n.serve(ctx, images); err != nil {
			return err
		}
		n.serving = true
	}
	return images.Import(ctx, "/")
}

func (n *node) serve(ctx context.Context, images seed.Layout) error {
	listener, err := net.Listen("tcp", seed.Address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: images, ReadHeaderTimeout: callTimeout}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	n.background.Go(func() { _ = server.Serve(listener) }) // It ends with Close.
	return nil
}

func (n *node) pullRequiredImages(ctx context.Context) error {
	if n.spec().SkipImageCheck {
		return nil
	}
	images := n.release.Kubernetes.Images
	if n.isWorker() {
		return n.pull(ctx, []string{images.Proxy, images.CoreDNS, images.Pause})
	}
	return n.pull(ctx, images.All())
}

func (n *node) pullWorkloadImages(ctx context.Context) error {
	// The controller's is seldom used, and its Deployment always pulls it.
	required := append(n.release.Kubernetes.Images.All(), image.Controller)
	return n.pull(ctx, slices.DeleteFunc(slices.Clone(n.seeded), func(ref string) bool { return slices.Contains(required, ref) }))
}

// pull takes one image at a time, so that a layer that they share is unpacked once.
func (n *node) pull(ctx context.Context, refs []string) error {
	var errs []error
	for _, ref := range refs {
		errs = append(errs, n.pullFrom(ctx, paths.SlotImages, ref))
	}
	return errors.Join(errs...)
}

// pullFrom makes sure of the very image that a slot has, if it has one.
func (n *node) pullFrom(ctx context.Context, slot seed.Layout, ref string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	var id string
	if refs, _ := slot.Refs(); slices.Contains(refs, ref) { // A system with its own init may have none.
		if id, err = slot.ImageID(ref); err != nil {
			return err
		}
	}
	return n.containers.EnsureImage(ctx, ref, id)
}

// pruneImages keeps those of both slots, of the control plane, and of this node's pods.
func (n *node) pruneImages(ctx context.Context) error {
	if len(n.seeded) == 0 {
		return nil
	}
	n.controlPlane.Lock()
	defer n.controlPlane.Unlock()
	wanted, err := n.cluster.Load().Root.ImagesInUse()
	if err != nil {
		return err
	}
	wanted = append(wanted, n.seeded...)
	if other, _ := n.boot.Disk.Manifest(n.boot.Slot.Other()); other.Kubernetes != nil { // It may be empty.
		wanted = append(wanted, other.Kubernetes.Images.All()...)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*callTimeout)
	defer cancel()
	pods, err := n.own.Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.name()})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			wanted = append(wanted, container.Image)
		}
	}
	// Until the add-ons have followed, a CoreDNS of any earlier release may be sent here.
	if own := n.release.Kubernetes.Images; slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Labels["k8s-app"] == "kube-proxy" && pod.Spec.Containers[0].Image != own.Proxy
	}) {
		kept, _ := seed.Layout(paths.Images).Refs() // Prune reports that.
		name := own.CoreDNS[:strings.LastIndex(own.CoreDNS, ":")+1]
		wanted = append(wanted, slices.DeleteFunc(kept, func(ref string) bool { return !strings.HasPrefix(ref, name) })...)
	}
	var gone []string
	err = seed.Layout(paths.Images).Prune(wanted, func(ref string) error {
		gone = append(gone, ref)
		return nil
	})
	for _, ref := range gone {
		slog.Info("pruning an image", "image", ref)
		err = errors.Join(err, n.containers.RemoveImage(ctx, ref))
	}
	return err
}
