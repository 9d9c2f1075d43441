//go:build linux

package local

import (
	"context"
	"errors"
	"io"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/containers"
	"monok8s.io/monok8s/node/controlplane"
	"monok8s.io/monok8s/node/kubeapi"
)

// TakeOver is the staged release's side of a hand-over: it upgrades the control plane. It runs under the old release,
// with its own files at slotRoot. kubeadm's output goes to log.
func (n Node) TakeOver(ctx context.Context, slotRoot string, log io.Writer) error {
	m, err := n.member(ctx)
	if err != nil {
		return err
	}
	staged := m.Boot.Slot.Other()
	next, err := m.Boot.Disk.Manifest(staged)
	if err != nil {
		return err
	} else if next.Kubernetes == nil {
		return errors.New("the inactive slot has no Kubernetes")
	}
	cluster := m.cluster
	runtime, err := n.ConnectRuntime(cluster.Spec.ContainerRuntimeEndpoint, cluster.Spec.NodeName)
	if err != nil {
		return err
	}
	cluster.Release, cluster.Programs, cluster.Slot, cluster.Log = *next.Kubernetes, slotRoot, string(staged), log
	cluster.StopPod = func(ctx context.Context, name string) error { return controlplane.StopStaticPod(ctx, runtime, name) }
	admin, err := cluster.API().Admin()
	if err != nil {
		return err
	}
	if err := seed.Layout(m.Path(paths.Images)).ImportControlPlane(ctx, slotRoot); err != nil {
		return err
	}
	if err := containers.Pull(ctx, runtime, slotRoot, cluster.Release.Images.All()); err != nil {
		return err
	}
	awaitHealthy := func() error {
		return controlplane.Await(ctx, func(ctx context.Context) error {
			if err := controlplane.PodsAndServerReady(ctx, runtime, admin); err != nil {
				return err
			}
			return kubeapi.NodeReady(ctx, admin, cluster.Spec.NodeName, m.BootID)
		})
	}
	if err := awaitHealthy(); err != nil {
		return err
	}
	err = controlplane.Await(ctx, func(ctx context.Context) error { return controlplane.MayGoDown(ctx, cluster) })
	if err != nil {
		return err
	}
	return cluster.Upgrade().Run(ctx, admin, awaitHealthy)
}
