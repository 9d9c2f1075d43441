package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/version"
)

// BeginUpgrade is the old release's part before a hand-over: it keeps what Undo needs.
// The manifests of an earlier upgrade that was never committed stay the ones to go back to.
func (c Cluster) BeginUpgrade() error {
	if c.versionBefore().SameMinor(c.Release.Version) {
		return nil
	}
	manifests, err := c.collect(revertible...)
	if err != nil {
		return err
	}
	return errors.Join(c.KeepGood(), c.saveSet(beforeSet, manifests))
}

// Upgrade is the new release's part. It moves etcd and then the other three pods
// to c.Release, under the old kubelet. It starts from a working control plane,
// and may be repeated. awaitHealth returns once that works again.
//
// Two of kubeadm's phases are left out. Each slot has its own kubelet settings,
// and the add-ons wait for UpgradeAddons.
func (c Cluster) Upgrade(ctx context.Context, admin *kube.Client, awaitHealth func() error) error {
	run := func(args string) func() error {
		return func() error { return c.upgrade(ctx, args) }
	}
	follows, err := c.Follows(ctx, admin, c.Release.Version)
	if err != nil {
		return err
	}
	moveEtcd := func() error { return c.moveEtcd(ctx) }
	parts := []func() error{
		run("apply phase preflight --yes"), moveEtcd, awaitHealth,
		func() error { return c.recordImageTags(ctx, admin) },
		run("apply phase control-plane"), awaitHealth,
		// Not every phase takes a config when it is run alone. The cluster's version is
		// written last, as from then on every control plane follows.
		run("apply --yes --skip-phases preflight,control-plane,upload-config,kubelet-config,addon"),
		run("apply --yes --skip-phases preflight,control-plane,kubeconfig,kubelet-config,bootstrap-token,addon,post-upgrade"),
	}
	if follows {
		parts = []func() error{moveEtcd, awaitHealth, run("node --skip-phases kubelet-config,addon"), awaitHealth}
	}
	for _, part := range append(parts, c.KeepGood) {
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

// Follows reports whether another control plane has taken the cluster to a version.
func (c Cluster) Follows(ctx context.Context, admin *kube.Client, to version.Version) (bool, error) {
	if !c.HasOthers() {
		return false, nil
	}
	stored, err := readStored(ctx, admin)
	return stored.KubernetesVersion == to, err
}

func (c Cluster) upgrade(ctx context.Context, args string) error {
	if err := errors.Join(c.kubeadm(ctx, upgradeInput, nil, strings.Fields("upgrade "+args)...), c.sync()); err != nil {
		return fmt.Errorf("upgrade %s: %w", args, err)
	}
	return nil
}

// recordImageTags keeps kubeadm from going back to the etcd and CoreDNS that formed the cluster.
func (c Cluster) recordImageTags(ctx context.Context, admin *kube.Client) error {
	etcdImage, err := c.imageOf(etcdPod)
	if err != nil {
		return err
	}
	return editStored(ctx, admin, func(root *yaml.Node) {
		setValue(root, tagOf(etcdImage), "etcd", "local", "imageTag")
		setValue(root, tagOf(c.Release.Images.CoreDNS), "dns", "imageTag")
	})
}

// Undo puts back the three manifests from before the upgrade. An etcd that runs stays as it is.
func (c Cluster) Undo(ctx context.Context) error {
	if err := c.takeBackMember(ctx); err != nil {
		return err
	}
	before, err := c.loadSet(beforeSet)
	if err != nil {
		c.Say("The manifests from before the upgrade can't be put back: %s", err)
	}
	if err := errors.Join(c.replace(ctx, before), c.KeepGood()); err != nil {
		return err
	}
	return durable.RemoveAll(c.path(beforeSet))
}

// versionBefore returns that of the manifests that can go back, or zero if there are none that can be read.
func (c Cluster) versionBefore() version.Version {
	before, _ := c.loadSet(beforeSet)
	image, _ := imageIn(before[manifestOf(apiServerPod)])
	v, _ := versionIn(image)
	return v
}

// Ahead reports whether the control plane is of an upgrade that c.Release has fallen back from.
func (c Cluster) Ahead() bool {
	return c.exists(beforeSet) && ControlPlaneVersion(c.Root).Compare(c.Release.Version) > 0
}

// movedToRelease reports whether the control plane has been moved to c.Release, and can still go back.
func (c Cluster) movedToRelease() bool {
	own, running := c.Release.Version, ControlPlaneVersion(c.Root)
	return c.exists(beforeSet) && c.versionBefore().Compare(own) < 0 && running.Compare(own) >= 0 && running.SameMinor(own)
}

// FinishUpgrade is for a committed release. If the control plane has been moved
// to it, there is no more going back.
func (c Cluster) FinishUpgrade() error {
	if !c.movedToRelease() {
		return nil
	}
	if err := c.updateJournal(func(r *record) { r.UpgradedTo = c.Release.Version }); err != nil {
		return err
	}
	return durable.RemoveAll(c.path(beforeSet))
}

// UpgradedTo returns the Kubernetes that the add-ons are to follow, or zero if there has been no upgrade.
func (c Cluster) UpgradedTo() version.Version {
	if c.movedToRelease() {
		return c.Release.Version
	}
	r, _ := journalAt(c.Root).Load() // Without one there has been none.
	return r.UpgradedTo
}

// UpgradeAddons takes kube-proxy and CoreDNS to c.Release, whose images every node must have.
func (c Cluster) UpgradeAddons(ctx context.Context) error {
	return c.upgrade(ctx, "apply phase addon all")
}
