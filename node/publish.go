//go:build linux

package node

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/status"
)

const (
	// lookEvery is how soon a change on the node reaches the cluster.
	lookEvery = 2 * time.Second
	// mendEvery is how soon someone else's edit is undone.
	mendEvery = time.Minute
)

// startPublishing puts the node's labels, annotations and MonoKSConfig in the
// cluster, and keeps them so.
func (n *node) startPublishing(ctx context.Context) error {
	n.installID = n.cluster.Load().Root.Journal().InstallID()
	if err := n.publish(ctx, n.report()); err != nil {
		return err
	}
	n.keep(ctx, "publishing", func() error {
		var last v1alpha1.MonoKSConfigStatus
		for due := time.Now(); retry.Sleep(ctx, lookEvery) == nil; {
			report := n.report()
			now := n.mirrorStatus(last, report, 0)
			if equality.Semantic.DeepEqual(now, last) && time.Now().Before(due) {
				continue
			}
			if err := n.publish(ctx, report); err != nil {
				return err
			}
			last, due = now, time.Now().Add(mendEvery)
		}
		return nil
	})
	return nil
}

func (n *node) publish(ctx context.Context, report status.Report) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := n.publishMirror(ctx, report); err != nil {
		return err
	}
	node, err := n.own.Nodes().Get(ctx, n.name(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	patch := patchMetadata(node.ObjectMeta, n.cluster.Load().Kubelet().Labels(), n.spec().NodeAnnotations)
	if committed := committedVersion(report); node.Annotations[releaseAnnotation] != committed {
		patch.Annotations[releaseAnnotation] = &committed
	}
	return n.own.PatchNode(ctx, node.Name, patch)
}

func (n *node) publishMirror(ctx context.Context, report status.Report) error {
	mirrors := n.own.Configs(n.namespace())
	want := config.Redacted(&v1alpha1.MonoKSConfig{ObjectMeta: metav1.ObjectMeta{Name: n.name()}, Spec: n.cluster.Load().Spec})
	mirror, err := mirrors.Get(ctx, want.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		mirror, err = mirrors.Create(ctx, want, metav1.CreateOptions{})
	case err == nil && !equality.Semantic.DeepEqual(mirror.Spec, want.Spec):
		mirror.Spec = want.Spec
		mirror, err = mirrors.Update(ctx, mirror, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	next := n.mirrorStatus(mirror.Status, report, mirror.Generation)
	if !equality.Semantic.DeepEqual(next, mirror.Status) {
		mirror.Status = next
		_, err = mirrors.UpdateStatus(ctx, mirror, metav1.UpdateOptions{})
	}
	return err
}

// committedVersion keeps the controller from counting a node as upgraded during its trial.
func committedVersion(r status.Report) string {
	switch {
	case !r.Trial:
		return r.Version
	case r.Slot == string(bootenv.A):
		return r.SlotB
	}
	return r.SlotA
}

func (n *node) mirrorStatus(old v1alpha1.MonoKSConfigStatus, r status.Report, generation int64) v1alpha1.MonoKSConfigStatus {
	next := v1alpha1.MonoKSConfigStatus{
		Phase: string(r.Phase), ObservedGeneration: generation, Conditions: old.DeepCopy().Conditions,
		Version: committedVersion(r), Board: r.Board, InstallID: n.installID, ActiveSlot: r.Slot, Slots: v1alpha1.SlotVersions{A: r.SlotA, B: r.SlotB},
	}
	if members := n.members.Load(); members != nil {
		next.ControlPlane = v1alpha1.ControlPlaneStatus{Version: state.Root("/").ControlPlaneVersion().String(), EtcdMembers: *members}
		if to := n.cluster.Load().Upgrade().UpgradedTo(); !to.IsZero() {
			next.ControlPlane.UpgradedTo = to.String()
		}
	}
	for _, step := range r.Steps {
		if step.State == status.Done {
			next.AppliedSteps = append(next.AppliedSteps, step.Name)
		}
	}
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: generation,
		Reason: string(r.Phase), Message: strings.Join(r.Problems, "\n"),
	}
	if r.Phase == status.Ready {
		ready.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&next.Conditions, ready)
	return next
}
