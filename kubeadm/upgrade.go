package kubeadm

import (
	"context"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/state"
)

// revertibleManifests are those that Undo puts back. etcd's is not among them, because etcd can't be downgraded.
var revertibleManifests = []string{
	state.Manifest(state.APIServerPod), state.Manifest(state.ControllerManagerPod), state.Manifest(state.SchedulerPod),
}

// Upgrade moves the control plane to another Kubernetes version. The old release calls Begin, the staged release
// calls Run, and then either the old release calls Undo or the committed one calls Finish.
type Upgrade struct{ cluster Cluster }

// Begin saves what Undo needs. If an earlier upgrade from this minor was never committed, its saved manifests stay.
func (u Upgrade) Begin() error {
	c := u.cluster
	if u.versionBefore().SameMinor(c.Release.Version) {
		return nil
	}
	manifests, err := c.Root.ReadFiles(revertibleManifests...)
	if err != nil {
		return err
	}
	return errors.Join(c.Repair().SaveGoodFiles(), c.Root.SaveSet(state.BeforeUpgradeSet, manifests))
}

// Run moves etcd and then the other three pods to the cluster's Release, under the old kubelet. It needs a working
// control plane, and may be repeated. awaitHealth must return once the control plane works again.
//
// Run skips two of kubeadm's phases: each slot has its own kubelet settings, and the add-ons wait for Addons.
func (u Upgrade) Run(ctx context.Context, admin *kube.Client, awaitHealth func() error) error {
	c := u.cluster
	follows, err := u.Follows(ctx, admin, c.Release.Version)
	if err != nil {
		return err
	}
	// kubeadm restarts the API server without stopPod. Its new manifests have the elections on anyway.
	if c.Election(state.ControllerManagerPod) == ElectionOff {
		if err := inOrder(func() error { return c.SetElections(ctx, ElectionOn) }, awaitHealth); err != nil {
			return err
		}
	}
	kubeadm := func(args string) func() error {
		return func() error { return u.kubeadm(ctx, args) }
	}
	moveEtcd := func() error { return etcdMove{c}.run(ctx) }
	if follows {
		return inOrder(
			moveEtcd, awaitHealth,
			kubeadm("node --skip-phases kubelet-config,addon"), awaitHealth,
			c.Repair().SaveGoodFiles,
		)
	}
	// Not every phase takes --config when it is run alone, so the last ones are selected by skipping the others.
	const applyExcept = "apply --yes --skip-phases preflight,control-plane,"
	return inOrder(
		kubeadm("apply phase preflight --yes"),
		moveEtcd, awaitHealth,
		func() error { return u.storeImageTags(ctx, admin) },
		kubeadm("apply phase control-plane"), awaitHealth,
		kubeadm(applyExcept+"upload-config,kubelet-config,addon"),
		// upload-config comes last. It stores the cluster's version, which every other control plane then follows.
		kubeadm(applyExcept+"kubeconfig,kubelet-config,bootstrap-token,addon,post-upgrade"),
		c.Repair().SaveGoodFiles,
	)
}

// Follows reports whether another control plane has already taken the cluster to a version.
func (u Upgrade) Follows(ctx context.Context, admin *kube.Client, to version.Version) (bool, error) {
	if !u.cluster.journal().HasOthers() {
		return false, nil
	}
	stored, err := readStoredConfig(ctx, admin)
	return stored.KubernetesVersion == to, err
}

// kubeadm runs `kubeadm upgrade`, and syncs what that wrote even if it failed.
func (u Upgrade) kubeadm(ctx context.Context, args string) error {
	kubeadm := runner{cluster: u.cluster, asAgent: true}
	if err := errors.Join(kubeadm.run(ctx, upgradeInput, "upgrade "+args), u.cluster.Root.Sync()); err != nil {
		return fmt.Errorf("upgrade %s: %w", args, err)
	}
	return nil
}

// storeImageTags keeps kubeadm from going back to the etcd and CoreDNS with which the cluster was formed.
func (u Upgrade) storeImageTags(ctx context.Context, admin *kube.Client) error {
	etcdImage, err := u.cluster.Root.PodImage(state.EtcdPod)
	if err != nil {
		return err
	}
	return editStoredConfig(ctx, admin, func(root *yaml.Node) {
		setValue(root, state.ImageTag(etcdImage), "etcd", "local", "imageTag")
		setValue(root, state.ImageTag(u.cluster.Release.Images.CoreDNS), "dns", "imageTag")
	})
}

// Undo puts back the three manifests from before the upgrade. An etcd that runs keeps its new version.
func (u Upgrade) Undo(ctx context.Context) error {
	c := u.cluster
	if err := (etcdMove{c}).undoMember(ctx); err != nil {
		return err
	}
	before, err := c.Root.LoadSet(state.BeforeUpgradeSet)
	if err != nil {
		c.Say("The manifests from before the upgrade can't be put back: %s", err)
	}
	if err := errors.Join(c.Repair().replace(ctx, before), c.Repair().SaveGoodFiles()); err != nil {
		return err
	}
	return c.Root.Remove(state.BeforeUpgradeSet)
}

// versionBefore returns the version that Undo would go back to, or zero if there is none.
func (u Upgrade) versionBefore() version.Version {
	before, _ := u.cluster.Root.LoadSet(state.BeforeUpgradeSet) // Undo reports a damaged set.
	return before.PodVersion(state.APIServerPod)
}

// Ahead reports whether the control plane is newer than the release, because the node fell back from an upgrade.
func (u Upgrade) Ahead() bool {
	root := u.cluster.Root
	return root.Exists(state.BeforeUpgradeSet) && root.ControlPlaneVersion().Compare(u.cluster.Release.Version) > 0
}

// awaitsFinish reports whether the control plane has been moved to the release, and can still go back.
func (u Upgrade) awaitsFinish() bool {
	root := u.cluster.Root
	own, running := u.cluster.Release.Version, root.ControlPlaneVersion()
	moved := running.Compare(own) >= 0 && running.SameMinor(own)
	return moved && root.Exists(state.BeforeUpgradeSet) && u.versionBefore().Compare(own) < 0
}

// Finish is for a committed release. If the control plane has been moved to that release, it removes the saved
// manifests, so the upgrade can no longer be undone.
func (u Upgrade) Finish() error {
	c := u.cluster
	if !u.awaitsFinish() {
		return nil
	}
	if err := c.journal().Update(func(r *state.Record) { r.UpgradedTo = c.Release.Version }); err != nil {
		return err
	}
	return c.Root.Remove(state.BeforeUpgradeSet)
}

// UpgradedTo returns the Kubernetes version that the add-ons must follow, or zero if there has been no upgrade.
func (u Upgrade) UpgradedTo() version.Version {
	if u.awaitsFinish() {
		return u.cluster.Release.Version
	}
	record, _ := u.cluster.journal().Load() // Without a journal there has been no upgrade.
	return record.UpgradedTo
}

// Addons takes kube-proxy and CoreDNS to the release. Every node must have the release's images by then.
func (u Upgrade) Addons(ctx context.Context) error { return u.kubeadm(ctx, "apply phase addon all") }
