//go:build linux

package node

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/workload"
)

// applyManifests is only for the committed release. Another would undo its objects, and delete some.
func (n *node) applyManifests(ctx context.Context) error {
	if committed, err := n.updater.IsCommitted(); err != nil {
		return err
	} else if !committed {
		n.say("      Slot %s is not the committed one, so its manifests are not applied", n.boot.Slot)
		return nil
	}
	apply := func() error { return workload.Apply(ctx, n.admin, paths.SlotManifests, n.namespace()) }
	awaited := func() string { return manifestsAwait(kube.Cached[*corev1.Node](n.nodes), n.name(), n.release.Version) }
	other := awaited()
	if other == "" {
		return apply()
	}
	n.say("      The release's manifests wait, as %s has another release", other)
	applied := false
	return n.whenChanged(ctx, n.nodes, "the release's manifests", func() (err error) {
		if !applied && awaited() == "" {
			err = apply()
			applied = err == nil
		}
		return err
	})
}

// manifestsAwait names a node that lacks the images of this release's manifests, or a
// control plane with later manifests. It returns "" if there is none.
func manifestsAwait(nodes []*corev1.Node, self string, own version.Version) string {
	i := slices.IndexFunc(nodes, func(node *corev1.Node) bool {
		theirs, err := version.Parse(node.Annotations[releaseAnnotation])
		return err == nil && node.Name != self && (theirs.Compare(own) < 0 || theirs != own && kube.IsControlPlane(node))
	})
	if i < 0 {
		return ""
	}
	return nodes[i].Name
}
