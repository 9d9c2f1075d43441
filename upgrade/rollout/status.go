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
	reasonPaused             = "Paused"
	reasonResolved           = "Resolved"
	reasonRollingOut         = "RollingOut"
	reasonCompleted          = "Completed"
	reasonNodeFailed         = "NodeFailed"
	reasonNodeRejected       = "NodeRejected"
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

func (r *rollout) status() v1alpha1.OSUpgradeStatus {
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
	v := r.verdict(summary)
	if v.phase == v1alpha1.UpgradeCompleted {
		status.CompletedAt = cmp.Or(status.CompletedAt, &r.now)
	}
	return v.applyTo(status, r.upgrade.Generation, r.now)
}

func (p part) running() bool {
	return p.stage == inTurn ||
		p.stage == due && p.progress != nil && p.progress.Spec.Release != nil &&
			p.progress.Status.Phase != v1alpha1.ProgressPending && !p.progress.Status.Phase.Final()
}

func (r *rollout) verdict(s v1alpha1.Summary) verdict {
	if r.selectorErr != nil {
		return verdict{v1alpha1.UpgradeRejected, reasonInvalidSelector, "spec.nodeSelector: " + r.selectorErr.Error()}
	}
	if p := r.halted(); p != nil && p.reason == reasonNodeFailed {
		return verdict{v1alpha1.UpgradeFailed, p.reason, p.message}
	} else if p != nil {
		return verdict{v1alpha1.UpgradeRejected, p.reason, p.message}
	}
	count := fmt.Sprintf("%d of %d nodes have reached %s", s.SucceededNodes, s.TargetedNodes, r.target)
	blocked := slices.IndexFunc(r.parts, func(p part) bool { return p.stage == waiting && p.reason != "" })
	begun := r.upgrade.Status.Phase == v1alpha1.UpgradeRollingOut
	switch {
	case s.TargetedNodes == 0 && r.upgrade.Status.CompletedAt == nil:
		return verdict{v1alpha1.UpgradePending, reasonNoNodes, "no node has the label " + v1alpha1.LabelControlAgent + "=true and matches nodeSelector"}
	case s.SucceededNodes == s.TargetedNodes:
		return verdict{v1alpha1.UpgradeCompleted, reasonCompleted, count}
	case s.RunningNodes > 0:
		return verdict{v1alpha1.UpgradeRollingOut, reasonRollingOut, r.activity() + "; " + count}
	case blocked >= 0 && r.first(due) == nil:
		return verdict{v1alpha1.UpgradePending, r.parts[blocked].reason, r.parts[blocked].message}
	case begun: // Between two hops or two nodes.
		return verdict{v1alpha1.UpgradeRollingOut, reasonRollingOut, count}
	}
	return accepted(r.upgrade, r.target)
}

// activity says what the node in its turn is doing, or else the first that runs.
func (r *rollout) activity() string {
	p := cmp.Or(r.first(inTurn), &r.parts[slices.IndexFunc(r.parts, part.running)])
	switch phase := p.progress.Status.Phase; {
	case phase == v1alpha1.ProgressCompleted:
		return p.node.name + " has committed, and has yet to report its new version"
	case phase.Final():
		return p.node.name + " is ending its turn"
	case phase == v1alpha1.ProgressStaged && p.stage == due && !r.mayTakeTurn(*p):
		return p.node.name + " is staged, and waits for the control planes"
	default:
		return fmt.Sprintf("%s is %s", p.node.name, phase)
	}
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
	w := write{verb: updateUpgrade, upgrade: upgrade.DeepCopy()}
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
