package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
)

// The values of an OSUpgrade's status.reason.
const (
	reasonCatalogUnavailable  = "CatalogUnavailable"
	reasonNoNodes             = "NoNodes"
	reasonWaitingForNode      = "WaitingForNode"
	reasonWaitingForUpgrade   = "WaitingForUpgrade"
	reasonWaitingForTurn      = "WaitingForTurn"
	reasonWaitingForQuorum    = "WaitingForQuorum"
	reasonWaitingForWindow    = "WaitingForWindow"
	reasonWaitingForAddons    = "WaitingForAddons"
	reasonWaitingForChannel   = "WaitingForChannel"
	reasonWaitingForWorkloads = "WaitingForWorkloads"
	reasonWaitingForManifests = "WaitingForManifests"
	reasonWorkloadFailed      = "WorkloadFailed"
	reasonManifestsFailed     = "ManifestsFailed"
	reasonMaxUnavailable      = "MaxUnavailable"
	reasonVersionSkew         = "VersionSkew"
	reasonStaged              = "Staged"
	reasonInvalidWindow       = "InvalidWindow"
	reasonPaused              = "Paused"
	reasonResolved            = "Resolved"
	reasonRollingOut          = "RollingOut"
	reasonCompleted           = "Completed"
	reasonNodeFailed          = "NodeFailed"
	reasonNodeRejected        = "NodeRejected"
	reasonNodeRolledBack      = "NodeRolledBack"
	reasonInvalidCatalog      = "InvalidCatalog"
	reasonInvalidSelector     = "InvalidSelector"
	reasonVersionUnavailable  = "VersionUnavailable"
	reasonDowngrade           = "Downgrade"
	reasonNoPath              = "NoPath"
)

// verdict is an upgrade's phase with its cause.
type verdict struct {
	phase           v1alpha1.UpgradePhase
	reason, message string
}

func accepted(upgrade *v1alpha1.OSUpgrade, target version.Version) verdict {
	return verdict{
		v1alpha1.UpgradeAccepted, reasonResolved, fmt.Sprintf("%s resolved to %s", upgrade.Spec.Desired(), target),
	}
}

func (r *rollout) status(c *cluster) v1alpha1.OSUpgradeStatus {
	status := r.upgrade.Status
	summary := v1alpha1.Summary{TargetedNodes: int32(len(r.parts))}
	for _, p := range r.parts {
		switch {
		case p.stage == done && r.reached(p.progress):
			summary.SucceededNodes++
		case p.stage == stopped || p.stage == impossible:
			summary.FailedNodes++
		case p.running():
			summary.RunningNodes++
		default:
			summary.PendingNodes++
		}
	}
	status.Summary = &summary
	v := r.verdict(summary, c)
	status.Workloads, status.FailedVersions = r.workloads, withOutcome(r.upgrade, v.phase)
	if v.phase == v1alpha1.UpgradeCompleted {
		status.CompletedAt, status.Workloads = cmp.Or(status.CompletedAt, &r.now), nil
	} else if v.reason == reasonNodeRolledBack {
		status.CompletedAt = nil
	}
	return v.applyTo(status, r.upgrade.Generation, r.now)
}

func (p part) running() bool {
	return p.stage == inTurn ||
		p.stage == due && p.progress != nil && p.progress.Spec.Release != nil &&
			p.progress.Status.Phase != v1alpha1.ProgressPending && !p.progress.Status.Phase.Final()
}

func (r *rollout) verdict(s v1alpha1.Summary, c *cluster) verdict {
	if r.selectorErr != nil {
		return verdict{v1alpha1.UpgradeRejected, reasonInvalidSelector, "spec.nodeSelector: " + r.selectorErr.Error()}
	}
	if r.windowErr != nil {
		return verdict{v1alpha1.UpgradeRejected, reasonInvalidWindow, "spec.window: " + r.windowErr.Error()}
	}
	if r.brokeWorkload() {
		return r.workloadVerdict()
	}
	if p := r.halt; p != nil && (p.reason == reasonNodeFailed || p.reason == reasonNodeRolledBack) {
		return verdict{v1alpha1.UpgradeFailed, p.reason, p.message}
	} else if p != nil {
		return verdict{v1alpha1.UpgradeRejected, p.reason, p.message}
	}
	count := fmt.Sprintf("%d of %d nodes have reached %s", s.SucceededNodes, s.TargetedNodes, r.target)
	blocked := slices.IndexFunc(r.parts, func(p part) bool { return p.stage == waiting && p.reason != "" })
	begun, doing, manifests := r.upgrade.Status.Phase == v1alpha1.UpgradeRollingOut, r.activity(), r.manifestsVerdict(c)
	switch {
	case s.TargetedNodes == 0 && r.upgrade.Status.CompletedAt == nil:
		return verdict{
			v1alpha1.UpgradePending, reasonNoNodes,
			"no node has the label " + v1alpha1.LabelControlAgent + "=true and matches nodeSelector",
		}
	case s.SucceededNodes == s.TargetedNodes && r.unready != nil:
		return verdict{v1alpha1.UpgradeRollingOut, r.unready.reason, r.unready.message + "; " + count}
	case s.SucceededNodes == s.TargetedNodes && manifests != nil:
		return *manifests
	case s.SucceededNodes == s.TargetedNodes && c.addons != nil && begun:
		return verdict{v1alpha1.UpgradeRollingOut, c.addons.reason, c.addons.message + "; " + count}
	case s.SucceededNodes == s.TargetedNodes && begun && slices.ContainsFunc(r.parts, part.marked):
		return verdict{v1alpha1.UpgradeRollingOut, reasonRollingOut, count} // Uncordon every node before Completed.
	case s.SucceededNodes == s.TargetedNodes:
		return verdict{v1alpha1.UpgradeCompleted, reasonCompleted, count}
	case doing != nil && (doing.reason == reasonStaged || s.RunningNodes == 0 && !begun):
		return verdict{v1alpha1.UpgradePending, doing.reason, doing.message}
	case doing != nil:
		return verdict{v1alpha1.UpgradeRollingOut, doing.reason, doing.message + "; " + count}
	case blocked >= 0 && r.first(due) == nil:
		return verdict{v1alpha1.UpgradePending, r.parts[blocked].reason, r.parts[blocked].message}
	case begun: // Between two hops or two nodes.
		return verdict{v1alpha1.UpgradeRollingOut, reasonRollingOut, count}
	}
	return accepted(r.upgrade, r.target)
}

// activity returns what the rollout is waiting for: a node in its turn, or else a control plane, or else a worker. It
// is nil if no node is working or blocked.
func (r *rollout) activity() *blocker {
	find := func(match func(part) bool) int { return slices.IndexFunc(r.parts, match) }
	isBlocked := func(p part) bool { return p.blocker != nil }
	// Prefer a node that is working to one that is down or waits to download.
	waitsForTurn := func(p part) bool { return isBlocked(p) && staged(p.progress) && p.blocker.reason != reasonStaged }
	works := func(p part) bool { return p.running() && !isBlocked(p) }
	if i := find(func(p part) bool { return p.stage == inTurn || p.stage == due && p.marked() }); i >= 0 {
		return r.parts[i].activity()
	}
	if r.awaited != nil && r.awaited.stage == waiting && r.awaited.reason != "" && find(part.running) >= 0 {
		return &blocker{r.awaited.reason, r.awaited.message}
	}
	for _, controlPlane := range []bool{true, false} {
		for _, match := range []func(part) bool{waitsForTurn, works, func(p part) bool {
			return isBlocked(p) && p.blocker.reason != reasonStaged
		}} {
			if i := find(func(p part) bool { return p.node.controlPlane() == controlPlane && match(p) }); i >= 0 {
				return r.parts[i].activity()
			}
		}
	}
	// Report Staged only once every due node is staged.
	if i := find(isBlocked); i >= 0 && find(func(p part) bool { return p.stage == due && !isBlocked(p) }) < 0 {
		return r.parts[i].blocker
	} else if i >= 0 {
		return newBlocker(reasonRollingOut, "%s is staged", r.parts[i].node.Name)
	}
	return nil
}

func (p part) activity() *blocker {
	name, status := p.node.Name, p.progress.Status
	switch {
	case p.blocker != nil:
		return p.blocker
	case status.Phase == v1alpha1.ProgressCompleted:
		return newBlocker(reasonRollingOut, "%s has committed, and has yet to report its new version", name)
	case status.Phase.Final():
		return newBlocker(reasonRollingOut, "%s is ending its turn", name)
	case p.progress.Spec.Drain != "":
		return newBlocker(reasonRollingOut, "%s is draining: %s", name, p.progress.Spec.Drain)
	case p.node.down():
		return newBlocker(reasonRollingOut, "%s is %s, and is not Ready", name, status.Phase)
	case p.stage == inTurn && staged(p.progress) && status.Message != "":
		return newBlocker(reasonRollingOut, "%s has its turn: %s", name, status.Message)
	}
	return newBlocker(reasonRollingOut, "%s is %s", name, status.Phase)
}

func (v verdict) stalled() bool {
	return v.phase == v1alpha1.UpgradeFailed || v.phase == v1alpha1.UpgradeRejected
}

// applyTo returns status with the verdict and the conditions that follow from it.
func (v verdict) applyTo(status v1alpha1.OSUpgradeStatus, generation int64, now metav1.Time) v1alpha1.OSUpgradeStatus {
	status.Phase, status.Reason, status.Message, status.ObservedGeneration = v.phase, v.reason, clip(v.message), generation
	status.Conditions = slices.Clone(status.Conditions)
	set := func(kind string, holds bool) {
		condition := metav1.Condition{
			Type: kind, Status: metav1.ConditionFalse, Reason: status.Reason, Message: status.Message,
			ObservedGeneration: generation, LastTransitionTime: now,
		}
		if holds {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	completed := v.phase == v1alpha1.UpgradeCompleted
	set(v1alpha1.ConditionCompleted, completed)
	set(v1alpha1.ConditionReady, completed)
	set(v1alpha1.ConditionReconciling, !completed && !v.stalled())
	set(v1alpha1.ConditionStalled, v.stalled())
	return status
}

// statusWrites returns the write that sets an upgrade's status, or none if the status is unchanged. A new reason or
// version also records an event.
func statusWrites(upgrade *v1alpha1.OSUpgrade, status v1alpha1.OSUpgradeStatus) []write {
	status.PendingReports = withReport(upgrade, status)
	status.Conditions = slices.DeleteFunc(slices.Clone(status.Conditions), func(c metav1.Condition) bool {
		return c.Type == v1alpha1.ConditionCatalogCurrent && upgrade.Spec.Follow == nil ||
			c.Type == v1alpha1.ConditionReported && upgrade.Spec.ReportURL == ""
	})
	if equality.Semantic.DeepEqual(status, upgrade.Status) {
		return nil
	}
	w := write{verb: updateUpgrade, upgrade: new(*upgrade), oldUpgrade: upgrade}
	w.upgrade.Status = status
	if status.Reason != upgrade.Status.Reason || status.ResolvedVersion != upgrade.Status.ResolvedVersion {
		warning := verdict{phase: status.Phase}.stalled() || status.Reason == reasonCatalogUnavailable
		w.event = event{status.Reason, status.Message, warning}
	}
	// A catalog that is refused or stale changes no phase once a version is pinned.
	before := cmp.Or(meta.FindStatusCondition(upgrade.Status.Conditions, v1alpha1.ConditionCatalogCurrent),
		new(metav1.Condition))
	if c := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionCatalogCurrent); c != nil &&
		c.Status == metav1.ConditionFalse && c.Reason != before.Reason && w.event.reason == "" {
		w.event = event{c.Reason, c.Message, true}
	}
	return []write{w}
}

// clip turns a message into one short, printable line. The text may come from a node or a web server.
func clip(message string) string {
	const limit = 1000
	runes := []rune(strings.ReplaceAll(message, "\n", "; "))
	if len(runes) > limit {
		runes = append(runes[:limit], []rune("...")...)
	}
	for i, r := range runes {
		if !unicode.IsPrint(r) {
			runes[i] = ' '
		}
	}
	return string(runes)
}
