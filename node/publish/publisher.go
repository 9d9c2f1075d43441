//go:build linux

// Package publish writes to the cluster what comes from this node: its labels and annotations, its MonoKSConfig with
// its status, its health as a Node condition and events, and the manifests of its release.
package publish

import (
	"cmp"
	"context"
	"errors"
	"slices"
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
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

const (
	// checkEvery is how soon a change of the node's status reaches the cluster.
	checkEvery = 2 * time.Second
	// rewriteEvery is how soon someone else's edit is undone.
	rewriteEvery = time.Minute

	taskPublish = "publishing the node's status"
)

// Publisher owns the node's MonoKSConfig in the cluster, and those labels and annotations of its Node that the config
// lists.
type Publisher struct {
	Host        *host.Host
	Cluster     func() kubeadm.Cluster
	API         *kubeapi.Connection
	Report      func() status.Report
	EtcdMembers func() []v1alpha1.EtcdMember
	Manifests   func() *v1alpha1.ManifestsStatus

	installID string
	// These are of the task's last success.
	lastStatus v1alpha1.MonoKSConfigStatus
	lastConfig *v1alpha1.MonoKSConfig
	lastTime   time.Time
}

// Start is the step that publishes once, and then starts the task that publishes each change.
func (p *Publisher) Start(ctx context.Context) error {
	p.installID = p.Host.State().Journal().InstallID()
	err := explainRule(p.publish(ctx, p.Report()))
	if err != nil && !isRuleFault(err) && !lacksNamespace(err) {
		return err
	}
	p.Host.Tasks.StartLoop(tasks.Loop{
		Name: taskPublish, Run: p.publishIfDue, Failed: err, Every: checkEvery, Downtime: p.Host.Updater().HandingOver,
		Retry: retry.Backoff{First: time.Second, Max: 10 * time.Second}, Grace: p.Cluster().Timeout(time.Minute),
	})
	return nil
}

// lacksNamespace reports whether the config's namespace is missing, which is so only if a rule has refused it.
func lacksNamespace(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && refusal.ErrStatus.Details != nil &&
		refusal.ErrStatus.Details.Kind == "namespaces"
}

// report leaves out the task's own failure, which is over by the time that the report reaches the cluster.
func (p *Publisher) report() status.Report {
	r := p.Report()
	isOwn := func(problem string) bool { return strings.HasPrefix(problem, taskPublish+": ") }
	r.Problems = slices.DeleteFunc(r.Problems, isOwn)
	r.Phase = status.PhaseOf(r)
	return r
}

func (p *Publisher) publishIfDue(ctx context.Context) error {
	report, inForce := p.report(), p.Host.Config()
	now := p.statusOf(report, p.lastStatus, 0)
	unchanged := equality.Semantic.DeepEqual(now, p.lastStatus) && inForce == p.lastConfig
	if unchanged && time.Since(p.lastTime) < rewriteEvery && len(p.Host.Actions.Unpublished()) == 0 {
		return nil
	}
	p.lastTime = time.Time{} // After a failure it is due whatever else happens.
	if err := cmp.Or(p.publish(ctx, report), p.publishHealth(ctx, report)); err != nil {
		return explainRule(err)
	}
	p.lastStatus, p.lastConfig, p.lastTime = now, inForce, time.Now()
	return nil
}

func (p *Publisher) publish(ctx context.Context, report status.Report) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	cluster := p.Cluster()
	// This comes first, so that a node that has been removed publishes nothing.
	node, err := p.API.OwnNode(ctx)
	if err != nil {
		return err
	}
	if err := p.publishConfig(ctx, cluster.Spec, report); err != nil {
		return err
	}
	patch := patchMetadata(node.ObjectMeta, cluster.Kubelet().Labels(), cluster.Spec.NodeAnnotations)
	if committed := committedVersion(report); node.Annotations[releaseAnnotation] != committed {
		patch.Annotations[releaseAnnotation] = &committed
	}
	return p.API.Own().PatchNode(ctx, node.Name, patch)
}

func (p *Publisher) publishConfig(ctx context.Context, spec v1alpha1.MonoKSConfigSpec, report status.Report) error {
	configs := p.API.Own().Configs(p.Host.Config().Namespace)
	want := config.Redacted(&v1alpha1.MonoKSConfig{ObjectMeta: metav1.ObjectMeta{Name: spec.NodeName}, Spec: spec})
	object, err := configs.Get(ctx, want.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		object, err = configs.Create(ctx, want, metav1.CreateOptions{})
	case err == nil && !equality.Semantic.DeepEqual(object.Spec, want.Spec):
		object.Spec = want.Spec
		object, err = configs.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	if next := p.statusOf(report, object.Status, object.Generation); !equality.Semantic.DeepEqual(next, object.Status) {
		object.Status = next
		_, err = configs.UpdateStatus(ctx, object, metav1.UpdateOptions{})
	}
	return err
}

// committedVersion is the old version during a trial, so that the controller doesn't count the node as upgraded yet.
func committedVersion(r status.Report) string {
	switch {
	case !r.Trial:
		return r.Version
	case r.Slot == string(bootenv.A):
		return r.SlotB
	}
	return r.SlotA
}

func (p *Publisher) statusOf(
	r status.Report, old v1alpha1.MonoKSConfigStatus, generation int64,
) v1alpha1.MonoKSConfigStatus {
	next := v1alpha1.MonoKSConfigStatus{
		Phase: string(r.Phase), ObservedGeneration: generation, Conditions: old.DeepCopy().Conditions,
		Version: committedVersion(r), Board: r.Board, InstallID: p.installID,
		ActiveSlot: r.Slot, Slots: v1alpha1.SlotVersions{A: r.SlotA, B: r.SlotB},
	}
	if members := p.EtcdMembers(); members != nil {
		next.ControlPlane = v1alpha1.ControlPlaneStatus{
			Version: p.Host.State().ControlPlaneVersion().String(), EtcdMembers: members, Manifests: p.Manifests(),
		}
		if to := p.Cluster().Upgrade().UpgradedTo(); !to.IsZero() {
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
