package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
// and the add-ons wait for FinishUpgrade.
func (c Cluster) Upgrade(ctx context.Context, admin *kube.Client, awaitHealth func() error) error {
	apply := func(args string) func() error {
		return func() error { return c.upgradeApply(ctx, args) }
	}
	for _, part := range []func() error{
		apply("phase preflight --yes"),
		func() error { return c.moveEtcd(ctx) },
		awaitHealth,
		func() error { return c.recordImageTags(ctx, admin) },
		apply("phase control-plane"),
		awaitHealth,
		// Not every phase takes a config when it is run alone.
		apply("--yes --skip-phases preflight,control-plane,kubelet-config,addon"),
		c.KeepGood,
	} {
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

func (c Cluster) upgradeApply(ctx context.Context, args string) error {
	if err := errors.Join(c.kubeadm(ctx, upgradeTemplate, nil, strings.Fields("upgrade apply "+args)...), c.sync()); err != nil {
		return fmt.Errorf("upgrade apply %s: %w", args, err)
	}
	return nil
}

// recordImageTags keeps kubeadm from going back to the etcd and CoreDNS that formed the cluster.
func (c Cluster) recordImageTags(ctx context.Context, admin *kube.Client) error {
	const key = "ClusterConfiguration"
	etcdImage, err := c.imageOf(etcdPod)
	if err != nil {
		return err
	}
	configMaps := admin.ConfigMaps(metav1.NamespaceSystem)
	stored, err := configMaps.Get(ctx, "kubeadm-config", metav1.GetOptions{})
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(stored.Data[key]), &document); err != nil || len(document.Content) == 0 {
		return errors.Join(errors.New("the ConfigMap kubeadm-config has no "+key), err)
	}
	replaceValue(document.Content[0], tagOf(etcdImage), "etcd", "local", "imageTag")
	replaceValue(document.Content[0], tagOf(c.Release.Images.CoreDNS), "dns", "imageTag")
	text, err := yaml.Marshal(&document)
	if err != nil {
		return err
	}
	stored.Data[key] = string(text)
	_, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
	return err
}

func replaceValue(node *yaml.Node, value string, keys ...string) {
	if len(keys) == 0 {
		node.SetString(value)
		return
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == keys[0] {
			replaceValue(node.Content[i+1], value, keys[1:]...)
		}
	}
}

// Undo puts back the three manifests from before the upgrade. etcd stays as it is.
func (c Cluster) Undo(ctx context.Context) error {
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

// FinishUpgrade is for a committed release. If the control plane has been moved
// to it, the add-ons follow, and there is no more going back.
func (c Cluster) FinishUpgrade(ctx context.Context) error {
	own, running := c.Release.Version, ControlPlaneVersion(c.Root)
	if !c.exists(beforeSet) || c.versionBefore().Compare(own) >= 0 || running.Compare(own) < 0 || !running.SameMinor(own) {
		return nil
	}
	if err := c.upgradeApply(ctx, "phase addon all"); err != nil {
		return err
	}
	return durable.RemoveAll(c.path(beforeSet))
}
