//go:build linux

package publish

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/internal/workload"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
)

// Manifests applies the user's manifests that came with the release.
type Manifests struct {
	Host  *host.Host
	API   *kubeapi.Connection
	Nodes *kubeapi.Nodes
}

// Apply is the step that applies them, or leaves that to a task while other nodes have another release or a rule in the
// cluster refuses one.
// Only the committed release applies its manifests. Another would undo that one's objects, and delete some.
func (m *Manifests) Apply(ctx context.Context) error {
	if committed, err := m.Host.Updater().IsCommitted(); err != nil {
		return err
	} else if !committed {
		m.Host.Detail("Slot %s is not the committed one, so its manifests are not applied", m.Host.Boot.Slot)
		return nil
	}
	if blocker := m.blocker(); blocker == "" {
		if err := m.apply(ctx); !kube.RefusedByRule(err) {
			return err
		}
	} else {
		m.Host.Detail("The release's manifests wait, as %s has another release", blocker)
	}
	applied := false
	return m.Nodes.Follow("the release's manifests", func(ctx context.Context) error {
		if applied || m.blocker() != "" {
			return nil
		}
		err := m.apply(ctx)
		applied = err == nil
		return err
	})
}

func (m *Manifests) apply(ctx context.Context) error {
	return workload.Apply(ctx, m.API.Admin(), m.Host.Path(paths.SlotManifests), m.Host.Config().Namespace)
}

func (m *Manifests) blocker() string {
	return blockingNode(m.Nodes.All(), m.API.NodeName(), m.Host.Release.Version)
}

// blockingNode names a node that lacks the images of this release's manifests, or a control plane that has later
// manifests. It returns "" if there is none.
func blockingNode(nodes []*corev1.Node, self string, own version.Version) string {
	for _, node := range nodes {
		theirs, err := version.Parse(node.Annotations[releaseAnnotation])
		if err == nil && node.Name != self && (theirs.Compare(own) < 0 || theirs != own && kube.IsControlPlane(node)) {
			return node.Name
		}
	}
	return ""
}
