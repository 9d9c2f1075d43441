package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/catalog"
)

// rollout is the state of one OSUpgrade during one call of decide.
type rollout struct {
	upgrade        *v1alpha1.OSUpgrade
	now            metav1.Time
	pinned         bool
	source         catalog.Catalog
	target         version.Version
	selector       labels.Selector
	selectorErr    error
	closed         *blocker // set while the window is closed
	windowErr      error
	parts          []part
	maxUnavailable int
	// halt is the part that halts the rollout. awaited is a control plane that the workers must wait for.
	halt, awaited *part
	// workloads is the next status.workloads. unready is set while one of them holds the rollout.
	workloads *v1alpha1.RolloutWorkloads
	unready   *blocker
}

// part is the state of one node in a rollout.
type part struct {
	node     *node
	progress *v1alpha1.OSUpgradeProgress // nil until it is created
	stage    stage
	path     []catalog.Image // the hops that are left, if the stage is due
	// reason and message give the cause of the stage.
	reason, message string
	// blocker is why a due node can't start its download or get its turn.
	blocker *blocker
}

type stage int

const (
	waiting    stage = iota // may not start yet
	ahead                   // has finished a hop that others have not
	due                     // should stage the first release of its path
	inTurn                  // is left alone until it has finished
	done                    // needs nothing more
	impossible              // has no path to the target
	stopped                 // has failed, refused the release, or gone back from it
)

func newRollout(upgrade *v1alpha1.OSUpgrade, now metav1.Time) *rollout {
	r := &rollout{upgrade: upgrade, now: now}
	r.source, r.target, r.pinned = pinnedCatalog(upgrade)
	r.selector, r.selectorErr = metav1.LabelSelectorAsSelector(cmp.Or(upgrade.Spec.NodeSelector, &metav1.LabelSelector{}))
	r.closed, r.windowErr = windowClosed(upgrade.Spec.Window, now.Time)
	return r
}

func (r *rollout) selects(n *node) bool {
	return r.selectorErr == nil && n.Labels[v1alpha1.LabelControlAgent] == "true" &&
		r.selector.Matches(labels.Set(n.Labels))
}

// assess finds a node's stage.
func (r *rollout) assess(n *node, progress *v1alpha1.OSUpgradeProgress) part {
	at := func(stage stage, reason, format string, args ...any) part {
		return part{node: n, progress: progress, stage: stage, reason: reason, message: fmt.Sprintf(format, args...)}
	}
	switch {
	case progress != nil && progress.Spec.Turn:
		return at(inTurn, "", "")
	case !r.pinned:
		return at(waiting, "", "the version is not resolved")
	case r.reached(progress) && r.wentBack(n, progress):
		return at(stopped, reasonNodeRolledBack,
			"%s reached %s, and then went back to %s; raise spec.retry to upgrade it again", n.Name, r.target, n.version)
	case r.reached(progress):
		return at(done, "", "%s reached %s, and now runs %s", n.Name, r.target, n.version)
	case r.stoppedAt(progress):
		status, release := progress.Status, progress.Spec.Release.Version
		cause := cmp.Or(status.FailureReason, status.Message, "it gave no cause")
		if status.Phase == v1alpha1.ProgressRejected {
			return at(stopped, reasonNodeRejected, "%s refused %s: %s", n.Name, release, cause)
		}
		return at(stopped, reasonNodeFailed, "%s failed to upgrade to %s: %s", n.Name, release, cause)
	case n.version.Compare(r.target) > 0 && (r.upgrade.Status.CompletedAt != nil || r.followsUpwards()):
		return at(done, "", "%s is already at %s, which is past %s", n.Name, n.version, r.target)
	case n.holder != nil && n.holder != r.upgrade:
		return at(waiting, reasonWaitingForUpgrade, "%s is waiting for the upgrade %s", n.Name, displayName(n.holder))
	case n.version.IsZero():
		return at(waiting, reasonWaitingForNode, "%s has not reported its version in a MonoKSConfig", n.Name)
	case n.version == r.target:
		return at(done, "", "%s is already at %s", n.Name, r.target)
	}
	source := r.source.ForBoard(n.board)
	plan := source.Plan
	if r.upgrade.Spec.AllowDowngrade && r.target.Compare(n.version) < 0 {
		plan = source.PlanBack
	}
	path, err := plan(n.version, r.target)
	if errors.Is(err, catalog.ErrDowngrade) {
		return at(impossible, reasonDowngrade, "%s: %v", n.Name, err)
	} else if err != nil {
		return at(impossible, reasonNoPath, "%s (board %s): %v", n.Name, cmp.Or(n.board, "unknown"), err)
	}
	return part{node: n, progress: progress, stage: due, path: path}
}

// followsUpwards reports whether a node that is ahead of a followed channel just waits for it.
func (r *rollout) followsUpwards() bool {
	return r.upgrade.Spec.Follow != nil && !r.upgrade.Spec.AllowDowngrade
}

// reached reports whether progress records the end of the last hop.
func (r *rollout) reached(progress *v1alpha1.OSUpgradeProgress) bool {
	if progress == nil {
		return false
	}
	status, target := progress.Status, r.target.String()
	return status.Phase == v1alpha1.ProgressCompleted && status.TargetVersion == target &&
		cmp.Or(status.CurrentTo, target) == target
}

// wentBack reports whether a node that reached the target has returned to an earlier release, as after `ctl rollback`.
// After a downgrade, that earlier release is the higher version that the node came from.
func (r *rollout) wentBack(n *node, progress *v1alpha1.OSUpgradeProgress) bool {
	if n.version.IsZero() || n.version == r.target {
		return false
	}
	return n.version.Compare(r.target) < 0 || n.version.String() == progress.Status.CurrentFrom
}

// stoppedAt reports whether the node failed or refused a release that the upgrade still lists. Correcting the release
// or raising spec.retry clears that.
func (r *rollout) stoppedAt(progress *v1alpha1.OSUpgradeProgress) bool {
	if progress == nil || progress.Spec.Release == nil || r.retries(progress) {
		return false
	}
	return gaveUp(progress) && progress.Status.TargetVersion == r.target.String() &&
		slices.ContainsFunc(r.source.Images, func(image catalog.Image) bool {
			return releaseOf(image) == *progress.Spec.Release
		})
}

// retries reports whether the node failed or refused its release, and spec.retry has been raised since it began.
func (r *rollout) retries(progress *v1alpha1.OSUpgradeProgress) bool {
	return gaveUp(progress) && r.upgrade.Spec.Retry > progress.Spec.Retry
}

func gaveUp(progress *v1alpha1.OSUpgradeProgress) bool {
	return progress.Status.Phase.Final() && progress.Status.Phase != v1alpha1.ProgressCompleted
}

// first returns the first part at a stage, or nil.
func (r *rollout) first(stage stage) *part {
	if i := slices.IndexFunc(r.parts, func(p part) bool { return p.stage == stage }); i >= 0 {
		return &r.parts[i]
	}
	return nil
}

// holdBack makes due nodes wait, if the rollout is halted or paused, if they
// are a hop ahead of another, or if their hop would break the skew policy.
func (r *rollout) holdBack(c *cluster) {
	r.halt = cmp.Or(r.first(stopped), r.first(impossible))
	ceiling, minor, workers := r.ceiling(c), r.target.Minor, 0
	for _, p := range r.parts {
		if !p.node.controlPlane() {
			workers++
		}
		if p.stage == due || p.stage == inTurn {
			minor = min(minor, p.node.version.Minor+1)
		}
	}
	// Without one it is 0.
	allowed, _ := intstr.GetScaledValueFromIntOrPercent(r.upgrade.Spec.MaxUnavailable, workers, false)
	r.maxUnavailable = max(allowed, 1)
	for i := range r.parts {
		p := &r.parts[i]
		wait := func(reason, message string) { p.stage, p.reason, p.message = waiting, reason, message }
		switch {
		case p.stage != due:
		case r.brokeWorkload():
			wait("", "the rollout is halted, because it broke a workload")
		case r.halt != nil:
			wait("", "the rollout is halted at "+r.halt.node.Name)
		case r.windowErr != nil:
			wait("", "the window can't be read")
		case r.upgrade.Spec.Paused && !p.marked():
			wait(reasonPaused, "the rollout is paused; set spec.paused to false to continue")
		case p.path[0].Version.Minor > minor:
			p.stage, p.message = ahead, fmt.Sprintf("waiting for every node to reach v%d.%d", r.target.Major, minor)
		case p.node.controlPlane():
			if b := c.skewBlocker(p.node, p.path[0].Version); b != nil {
				wait(b.reason, b.message)
			}
		default:
			if b := ceiling.workerBlocker(p.node, p.path[0].Version, len(p.path) == 1); b != nil {
				wait(b.reason, b.message)
			}
		}
		if r.awaited == nil && p.node.controlPlane() && p.stage != done && p.stage != ahead {
			r.awaited = p
		}
	}
}

// canProceed is false for a rollout that can't continue without the user or another upgrade.
func (r *rollout) canProceed() bool {
	skewed := slices.ContainsFunc(r.parts, func(p part) bool { return p.reason == reasonVersionSkew })
	moves := slices.ContainsFunc(r.parts, func(p part) bool {
		return p.stage == inTurn || p.stage == due && (p.node.controlPlane() || r.awaited == nil)
	})
	return r.pinned && r.halt == nil && !r.brokeWorkload() && r.windowErr == nil && !r.upgrade.Spec.Paused &&
		(moves || !skewed)
}

// ceiling returns the cluster's ceiling as it will be once this rollout has upgraded its control planes.
func (r *rollout) ceiling(c *cluster) ceiling {
	return c.ceilingIf(func(n *node) version.Version {
		if r.selects(n) && r.target.Kubernetes().Compare(n.apiServer()) > 0 {
			return r.target.Kubernetes()
		}
		return n.apiServer()
	})
}

// marked reports whether the Node's turn belongs to this rollout.
func (p part) marked() bool {
	return p.progress != nil && p.node.mark != nil && p.node.mark.For == turnName(p.progress)
}

func turnName(progress *v1alpha1.OSUpgradeProgress) string {
	return progress.Namespace + "/" + progress.Name
}
