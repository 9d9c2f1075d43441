package kubeadmtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/backup"
	"monok8s.io/monok8s/kubeadm/state"
)

// Spec returns the complete config of a control plane that forms a cluster.
func Spec(name, address string) v1alpha1.MonoKSConfigSpec {
	return v1alpha1.MonoKSConfigSpec{
		NodeName: name, APIServerAdvertiseAddress: address, ClusterRole: v1alpha1.RoleControlPlane,
		ClusterName: "home", ClusterDomain: "cluster.local", PodSubnet: "10.244.0.0/16", ServiceSubnet: "10.96.0.0/12",
		ContainerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
		InitControlPlane:         new(true), AllowSchedulingOnControlPlane: new(true), EnableControlAgent: new(true),
	}
}

// Cluster returns the node as the agent describes it, and seeds the release's images. As in the agent, its StopPod
// first stops the kubelet.
func (n *Node) Cluster(spec v1alpha1.MonoKSConfigSpec, release manifest.Kubernetes) kubeadm.Cluster {
	SeedImages(n.cluster.t, n.Root.Path(paths.Images), release.Images.Etcd)
	return kubeadm.Cluster{
		Spec: spec, Release: release, Root: n.Root, Tools: n.Tools(), Log: io.Discard,
		Say: func(format string, args ...any) {
			defer n.cluster.enter()()
			n.said = append(n.said, fmt.Sprintf(format, args...))
		},
		StopPod: func(ctx context.Context, name string) error {
			n.StopKubelet()
			return n.StopPod(ctx, name)
		},
	}
}

// Said returns the lines that the result of Cluster has written to the console.
func (n *Node) Said() string {
	defer n.cluster.enter()()
	return strings.Join(n.said, "\n")
}

// Boot cuts the power, and then does the agent's work on the cluster once, in the agent's order. It returns the
// first error.
func (n *Node) Boot(ctx context.Context, c kubeadm.Cluster) error {
	n.PowerOff()
	if err := c.Root.Remove(paths.Run); err != nil {
		return err
	}
	for _, step := range []func(context.Context, kubeadm.Cluster) error{repair, writeFiles, n.start, finish} {
		if err := step(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func repair(ctx context.Context, c kubeadm.Cluster) error {
	if backup.RestorePending(c.Root) {
		if err := c.Restore().Run(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(c.Root.RemoveTempFiles(), c.Repair().Run(ctx)); err != nil {
		return err
	}
	_, err := c.RenewCertificates(ctx, time.Now())
	return errors.Join(err, c.Kubelet().Repair(c.Release.Version, false))
}

func writeFiles(ctx context.Context, c kubeadm.Cluster) error {
	progress, err := c.Join().Progress()
	if err == nil && !*c.Spec.InitControlPlane && !progress.Forms && progress.NeedsDiscovery {
		err = c.Join().Discover(ctx)
	}
	if err != nil {
		return err
	}
	if err := c.Setup().WriteFiles(ctx); err != nil {
		return err
	}
	return errors.Join(c.Kubelet().WriteConfig(ctx), c.Repair().CheckEtcdData(true))
}

func (n *Node) start(ctx context.Context, c kubeadm.Cluster) error {
	startKubelet := func() error { return n.StartKubelet(c.Kubelet().Service()) }
	progress, err := c.Join().Progress()
	if err == nil && progress.Joins && !c.IsWorker() {
		err = c.Join().Etcd(ctx, startKubelet)
	}
	if err != nil {
		return err
	}
	if err := startKubelet(); err != nil || c.IsWorker() {
		return err
	}
	return n.Healthy()
}

func finish(ctx context.Context, c kubeadm.Cluster) error {
	if err := c.Setup().Finish(ctx); err != nil {
		return err
	}
	if err := c.Repair().SaveGoodFiles(); err != nil || c.IsWorker() {
		return err
	}
	members, err := c.Etcd().Members(ctx)
	if err != nil {
		return err
	}
	return c.Root.Journal().SetPeers(c.Etcd().OtherAddresses(members))
}

// Healthy returns nil if all four static pods run, and etcd has a quorum.
func (n *Node) Healthy() error {
	defer n.cluster.enter()()
	for _, name := range state.StaticPods {
		if err := n.podRuns(name); err != nil {
			return err
		}
	}
	if !n.etcdWorks() {
		return errors.New("etcd has no quorum")
	}
	return nil
}
