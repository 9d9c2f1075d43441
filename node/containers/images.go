//go:build linux

package containers

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/host"
)

const pullTimeout = 15 * time.Minute

// Images owns the seed registry, from which the runtime pulls the images that came with a release.
type Images struct {
	Host    *host.Host
	Runtime *Runtime
	// Serve starts serving HTTP at an address, as a task of that name.
	Serve func(ctx context.Context, task, address string, handler http.Handler) error

	serving bool
}

func (i *Images) store() seed.Layout { return seed.Layout(i.Host.Path(paths.Images)) }

// Seed is the step that copies the slot's images to the data partition, and serves them from there.
func (i *Images) Seed(ctx context.Context) error {
	if len(i.Host.Seeded) == 0 {
		return nil
	}
	if !i.serving {
		if err := i.Serve(ctx, "the seed registry", seed.Address, i.store()); err != nil {
			return err
		}
		i.serving = true
	}
	return i.store().Import(ctx, i.Host.Root)
}

// PullRequired is the step that gives the runtime the images of Kubernetes itself.
func (i *Images) PullRequired(ctx context.Context) error {
	if i.Host.Spec().SkipImageCheck {
		return nil
	}
	images := i.Host.Release.Kubernetes.Images
	refs := images.All()
	if i.Host.IsWorker() {
		refs = []string{images.Proxy, images.CoreDNS, images.Pause}
	}
	return Pull(ctx, i.Runtime.Client(), i.Host.Root, refs)
}

// PullWorkloads is the step that gives the runtime the user's images that came with the release.
func (i *Images) PullWorkloads(ctx context.Context) error {
	// The controller's image is seldom used, and its Deployment always pulls it.
	others := append(i.Host.Release.Kubernetes.Images.All(), manifest.Controller)
	refs := slices.DeleteFunc(slices.Clone(i.Host.Seeded), func(ref string) bool { return slices.Contains(others, ref) })
	return Pull(ctx, i.Runtime.Client(), i.Host.Root, refs)
}

// RestoreOwn puts back the running release's images of Kubernetes.
// A hand-over replaces those whose tags both releases have, such as pause.
func (i *Images) RestoreOwn(ctx context.Context) error {
	return errors.Join(i.store().ImportControlPlane(ctx, i.Host.Root), i.PullRequired(ctx))
}

// Pull gives the runtime images. Where the slot at slotRoot has an image, the runtime must end with that very one.
// It pulls one at a time, so that a layer that they share is unpacked once.
func Pull(ctx context.Context, runtime Client, slotRoot string, refs []string) error {
	slot := seed.Layout(filepath.Join(slotRoot, paths.SlotImages))
	inSlot, _ := slot.Refs() // A system with its own init may have none.
	pull := func(ref string) (err error) {
		ctx, cancel := context.WithTimeout(ctx, pullTimeout)
		defer cancel()
		var id string
		if slices.Contains(inSlot, ref) {
			if id, err = slot.ImageID(ref); err != nil {
				return err
			}
		}
		return runtime.EnsureImage(ctx, ref, id)
	}
	var errs []error
	for _, ref := range refs {
		errs = append(errs, pull(ref))
	}
	return errors.Join(errs...)
}

// Prune removes earlier releases' images of Kubernetes. It keeps those of both slots, of pods, and in inUse.
func (i *Images) Prune(ctx context.Context, inUse []string, pods []corev1.Pod) error {
	if len(i.Host.Seeded) == 0 {
		return nil
	}
	wanted := slices.Concat(inUse, i.Host.Seeded)
	if other, _ := i.Host.Boot.Disk.Manifest(i.Host.Boot.Slot.Other()); other.Kubernetes != nil { // It may be empty.
		wanted = append(wanted, other.Kubernetes.Images.All()...)
	}
	own, addonsBehind := i.Host.Release.Kubernetes.Images, false
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			wanted = append(wanted, container.Image)
		}
		if pod.Labels["k8s-app"] == "kube-proxy" && pod.Spec.Containers[0].Image != own.Proxy {
			addonsBehind = true
		}
	}
	if addonsBehind { // A CoreDNS pod of any earlier release may still be scheduled here.
		stored, _ := i.store().Refs() // Prune reports a store that can't be read.
		name := own.CoreDNS[:strings.LastIndex(own.CoreDNS, ":")+1]
		wanted = append(wanted, slices.DeleteFunc(stored, func(ref string) bool { return !strings.HasPrefix(ref, name) })...)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*host.CallTimeout)
	defer cancel()
	return i.store().Prune(wanted, func(ref string) error {
		slog.Info("pruning an image", "image", ref)
		return i.Runtime.Client().RemoveImage(ctx, ref)
	})
}
