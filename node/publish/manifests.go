//go:build linux

package publish

import (
	"cmp"
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/api/v1alpha1"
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

	status atomic.Pointer[v1alpha1.ManifestsStatus]
	// settled is true once nothing is left to decide.
	settled atomic.Bool
}

// Status says how far the manifests are in a cluster of several. It is nil once they are applied.
// Until the inventory has been read they count as due, or a reboot would make their rollout look complete.
func (m *Manifests) Status() *v1alpha1.ManifestsStatus {
	if m.settled.Load() {
		return nil
	}
	return cmp.Or(m.status.Load(), new(v1alpha1.ManifestsStatus))
}

// Apply is the step that applies them, or leaves that to a task: while other nodes have another release, while a rule in
// the cluster refuses one, or if they need a trial.
// Only the committed release applies its manifests. Another would undo that one's objects, and delete some.
func (m *Manifests) Apply(ctx context.Context) error {
	if committed, err := m.Host.Updater().IsCommitted(); err != nil {
		return err
	} else if !committed {
		m.Host.Detail("Slot %s is not the committed one, so its manifests are not applied", m.Host.Boot.Slot)
		return nil
	}
	state, err := m.manifests().State(ctx)
	if err != nil {
		return err
	}
	// A lone node has tried them before its commit.
	needsTrial := len(m.Nodes.All()) > 1 && !state.Current
	m.settled.Store(!needsTrial)
	switch blocker := m.blocker(); {
	case blocker != "":
		m.Host.Detail("The release's manifests wait, as %s has another release", blocker)
	case !needsTrial:
		if err := m.manifests().Apply(ctx); !kube.RefusedByRule(err) {
			return err
		}
	}
	applied := false
	return m.Nodes.Follow("the release's manifests", func(ctx context.Context) (err error) {
		if applied || m.blocker() != "" {
			return nil
		}
		if len(m.Nodes.All()) > 1 {
			if passed, err := m.try(ctx); !passed {
				return err
			}
		}
		err = m.manifests().Apply(ctx)
		applied = err == nil
		m.settled.Store(true)
		return err
	})
}

func (m *Manifests) manifests() workload.Manifests {
	return workload.Manifests{
		Client: m.API.Admin(), Dir: m.Host.Path(paths.SlotManifests), Namespace: m.Host.Config().Namespace,
	}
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
