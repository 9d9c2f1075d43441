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
	reasonCatalogUnavailable = "CatalogUnavailable"
	reasonNoNodes            = "NoNodes"
	reasonWaitingForNode     = "WaitingForNode"
	reasonWaitingForUpgrade  = "WaitingForUpgrade"
	reasonWaitingForTurn     = "WaitingForTurn"
	reasonWaitingForQuorum   = "WaitingForQuorum"
	reasonWaitingForWindow   = "WaitingForWindow"
	reasonWaitingForAddons   = "WaitingForAddons"
	reasonMaxUnavailable     = "MaxUnavailable"
	reasonVersionSkew        = "VersionSkew"
	reasonStaged             = "Staged"
	reasonInvalidWindow      = "InvalidWindow"
	reasonPaused             = "Paused"
	reasonResolved           = "Resolved"
	reasonRollingOut         = "RollingOut"
	reasonCompleted          = "Completed"
	reasonNodeFailed         = "NodeFailed"
	reasonNodeRejected       = "NodeRejected"
	reasonNodeRolledBack     = "NodeRolledBack"
	reasonInvalidCatalog     = "InvalidCatalog"
	reasonInvalidSelector    = "InvalidSelector"
	reasonVersionUnavailable = "VersionUnavailable"
	reasonDowngrade          = "Downgrade"
	reasonNoPath             = "NoPath"
)

// verdict is an upgrade's phase with its cause.
type verdict struct {
	phase           v1alpha1.UpgradePhase
	reason, message string
}

func accepted(upgrade *v1alpha1.OSUpgrade, target version.Version) verdict {
	return verdict{v1alpha1.UpgradeAccepted, reasonResolved, fmt.Sprintf("%s resolved to %s", upgrade.Spec.Desired(), target)}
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
	if v.phase == v1alpha1.UpgradeCompleted {
		status.CompletedAt = cmp.Or(status.CompletedAt, &r.now)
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
	if p := r.halt; p != nil && (p.reason == reasonNodeFailed || p.reason == reasonNodeRolledBack) {
		return verdict{v1alpha1.UpgradeFailed, p.reason, p.message}
	} else if p != nil {
		return verdict{v1alpha1.UpgradeRejected, p.reason, p.message}
	}
	count := fmt.Sprintf("%d of %d nodes have reached %s", s.SucceededNodes, s.TargetedNodes, r.target)
	blocked := slices.IndexFunc(r.parts, func(p part) bool { return p.stage == waiting && p.reason != "" })
	begun, doing := r.upgrade.Status.Phase == v1alpha1.UpgradeRollingOut, r.activity()
	switch {
	case s.TargetedNodes == 0 && r.upgrade.Status.CompletedAt == nil:
		return verdict{v1alpha1.UpgradePending, reasonNoNodes, "no node has the label " + v1alpha1.LabelControlAgent + "=true and matches nodeSelector"}
	case s.SucceededNodes == s.TargetedNodes && c.addons != nil && begun:
		return verdict{v1alpha1.UpgradeRollingOut, c.addons.reason, c.addons.message + "; " + count}
	case s.SucceededNodes == s.TargetedNodes && begun && slices.ContainsFunc(r.parts, part.marked):
		return verdict{v1alpha1.UpgradeRollingOut, reasonRollingOut, count} // So that no cordon outlasts Completed.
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

// activity says what the rollout hangs on. A turn says most, then a control
// plane, since the workers wait for it, and then a worker. It is nil if no node is at work or hindered.
func (r *rollout) activity() *hindrance {
	find := func(match func(part) bool) int { return slices.IndexFunc(r.parts, match) }
	hindered := func(p part) bool { return p.hindrance != nil }
	// A node that is down, or waits for a download place, says less than one that works.
	waitsForTurn := func(p part) bool { return hindered(p) && staged(p.progress) && p.hindrance.reason != reasonStaged }
	works := func(p part) bool { return p.running() && !hindered(p) }
	if i := find(func(p part) bool { return p.stage == inTurn || p.stage == due && p.marked() }); i >= 0 {
		return r.parts[i].activity()
	}
	if r.awaited != nil && r.awaited.stage == waiting && r.awaited.reason != "" && find(part.running) >= 0 {
		return &hindrance{r.awaited.reason, r.awaited.message}
	}
	for _, controlPlane := range []bool{true, false} {
		for _, match := range []func(part) bool{waitsForTurn, works, func(p part) bool { return hindered(p) && p.hindrance.reason != reasonStaged }} {
			if i := find(func(p part) bool { return p.node.controlPlane() == controlPlane && match(p) }); i >= 0 {
				return r.parts[i].activity()
			}
		}
	}
	// It is all staged only once no node has yet to begin.
	if i := find(hindered); i >= 0 && find(func(p part) bool { return p.stage == due && !hindered(p) }) < 0 {
		return r.parts[i].hindrance
	} else if i >= 0 {
		return hinder(reasonRollingOut, "%s is staged", r.parts[i].node.Name)
	}
	return nil
}

func (p part) activity() *hindrance {
	name, status := p.node.Name, p.progress.Status
	switch {
	case p.hindrance != nil:
		return p.hindrance
	case status.Phase == v1alpha1.ProgressCompleted:
		return hinder(reasonRollingOut, "%s has committed, and has yet to report its new version", name)
	case status.Phase.Final():
		return hinder(reasonRollingOut, "%s is ending its turn", name)
	case p.progress.Spec.Drain != "":
		return hinder(reasonRollingOut, "%s is draining: %s", name, p.progress.Spec.Drain)
	case p.node.down():
		return hinder(reasonRollingOut, "%s is %s, and is not Ready", name, status.Phase)
	case p.stage == inTurn && staged(p.progress) && status.Message != "":
		return hinder(reasonRollingOut, "%s has its turn: %s", name, status.Message)
	}
	return hinder(reasonRollingOut, "%s is %s", name, status.Phase)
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

// statusWrites returns the write that gives an upgrade a status, or none if it
// has it already. A new reason or version is told in an event.
func statusWrites(upgrade *v1alpha1.OSUpgrade, status v1alpha1.OSUpgradeStatus) []write {
	if equality.Semantic.DeepEqual(status, upgrade.Status) {
		return nil
	}
	w := write{verb: updateUpgrade, upgrade: new(*upgrade), oldUpgrade: upgrade}
	w.upgrade.Status = status
	if status.Reason != upgrade.Status.Reason || status.ResolvedVersion != upgrade.Status.ResolvedVersion {
		warning := verdict{phase: status.Phase}.stalled() || status.Reason == reasonCatalogUnavailable
		w.event = event{status.Reason, status.Message, warning}
	}
	return []write{w}
}

// clip makes one bounded, printable line of a message, whose words may be a
// node's or a web server's.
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
