//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
)

// apiNode does in the API what a node's agent does, with a kubelet's credential.
type apiNode struct {
	apiUser
	t    *testing.T
	name string
}

// node registers a node, which leaves when the test ends.
func (c *apiCluster) node(t *testing.T, name, version string) apiNode {
	n := apiNode{c.user("system:node:"+name, "system:nodes"), t, name}
	object := metav1.ObjectMeta{
		Name: name, Labels: map[string]string{v1alpha1.LabelControlAgent: "true", corev1.LabelHostname: name},
	}
	_, err := n.Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: object}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.admin.Nodes().Delete(context.Background(), name, metav1.DeleteOptions{})) })
	apiWait(t, func(ctx context.Context) error {
		_, err := n.Configs(metav1.NamespaceSystem).Create(ctx,
			&v1alpha1.MonoKSConfig{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		return err
	})
	n.setVersion(version)
	return n
}

func (n apiNode) mirror() *v1alpha1.MonoKSConfig {
	mirror, err := n.Configs(metav1.NamespaceSystem).Get(n.t.Context(), n.name, metav1.GetOptions{})
	require.NoError(n.t, err)
	return mirror
}

func (n apiNode) setVersion(version string) {
	mirror := n.mirror()
	mirror.Status.Version, mirror.Status.Board = version, "qemu-aarch64"
	_, err := n.Configs(mirror.Namespace).UpdateStatus(n.t.Context(), mirror, metav1.UpdateOptions{})
	require.NoError(n.t, err)
}

// withProgress calls use on the node's one progress object of an upgrade, until it succeeds.
func (n apiNode) withProgress(
	upgrade string, use func(context.Context, *v1alpha1.OSUpgradeProgress) error,
) (progress *v1alpha1.OSUpgradeProgress) {
	n.t.Helper()
	apiWait(n.t, func(ctx context.Context) error {
		list, err := n.Progresses("").List(ctx,
			metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.name + ",spec.sourceRef.name=" + upgrade})
		if err != nil {
			return err
		} else if len(list.Items) != 1 {
			return fmt.Errorf("%s has %d progress objects for %s", upgrade, len(list.Items), n.name)
		}
		progress = &list.Items[0]
		return use(ctx, progress)
	})
	return progress
}

func (n apiNode) progress(upgrade string) *v1alpha1.OSUpgradeProgress {
	n.t.Helper()
	return n.withProgress(upgrade, func(context.Context, *v1alpha1.OSUpgradeProgress) error { return nil })
}

// report waits for a release, and for the turn if the phase needs it.
func (n apiNode) report(upgrade string, phase v1alpha1.ProgressPhase, failure string) *v1alpha1.OSUpgradeProgress {
	n.t.Helper()
	return n.withProgress(upgrade, func(ctx context.Context, p *v1alpha1.OSUpgradeProgress) error {
		if p.Spec.Release == nil || p.Status.Phase.Final() {
			return fmt.Errorf("%s has no new release: %+v", n.name, p.Status)
		}
		if phase == v1alpha1.ProgressRebooting && !p.Spec.Turn {
			return errors.New(n.name + " has no turn")
		}
		p.Status.Phase, p.Status.FailureReason = phase, failure
		_, err := n.Progresses(p.Namespace).UpdateStatus(ctx, p, metav1.UpdateOptions{})
		return err
	})
}

// hop takes the node through its next release, and returns that.
func (n apiNode) hop(upgrade string) v1alpha1.Release {
	n.t.Helper()
	n.report(upgrade, v1alpha1.ProgressStaged, "")
	n.report(upgrade, v1alpha1.ProgressRebooting, "")
	return n.commit(upgrade)
}

func (n apiNode) commit(upgrade string) v1alpha1.Release {
	n.t.Helper()
	release := *n.report(upgrade, v1alpha1.ProgressCompleted, "").Spec.Release
	n.setVersion(release.Version)
	return release
}
