package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/catalog"
)

// rollout is one upgrade during one pass.
type rollout struct {
	upgrade     *v1alpha1.OSUpgrade
	now         metav1.Time
	pinned      bool
	source      catalog.Catalog
	target      version.Version
	selector    labels.Selector
	selectorErr error
	parts       []part
}

// part is where one node stands in a rollout.
type part struct {
	node     node
	progress *v1alpha1.OSUpgradeProgress // nil until it is created
	stage    stage
	path     []catalog.Image // the hops that are left, if the stage is due
	// reason and message give the cause of the stage.
	reason, message string
}

type stage int

const (
	waiting    stage = iota // may not start yet
	ahead                   // has finished a hop that others have not
	due                     // should stage the first release of its path
	inTurn                  // is left alone until it has finished
	done                    // needs nothing more
	impossible              // has no path to the target
	stopped                 // has itself failed, or refused the release
)

func newRollout(upgrade *v1alpha1.OSUpgrade, now metav1.Time) *rollout {
	r := &rollout{upgrade: upgrade, now: now}
	r.source, r.target, r.pinned = pinnedCatalog(upgrade)
	r.selector, r.selectorErr = metav1.LabelSelectorAsSelector(cmp.Or(upgrade.Spec.NodeSelector, &metav1.LabelSelector{}))
	return r
}

func (r *rollout) selects(n node) bool {
	return r.selectorErr == nil && n.labels[v1alpha1.LabelControlAgent] == "true" && r.selector.Matches(n.labels)
}

// assess finds a node's stage. holder is the upgrade that has the node, if any.
func (r *rollout) assess(n node, progress *v1alpha1.OSUpgradeProgress, holder *v1alpha1.OSUpgrade) part {
	at := func(stage stage, reason, format string, args ...any) part {
		return part{node: n, progress: progress, stage: stage, reason: reason, message: fmt.Sprintf(format, args...)}
	}
	switch {
	case progress != nil && progress.Spec.Turn:
		return at(inTurn, "", "")
	case !r.pinned:
		return at(waiting, "", "the version is not resolved")
	case r.reached(progress):
		// This stands whatever version the node goes on to.
		return at(done, "", "")
	case r.stoppedAt(progress):
		status, release := progress.Status, progress.Spec.Release.Version
		cause := cmp.Or(status.FailureReason, status.Message, "it gave no cause")
		if status.Phase == v1alpha1.ProgressRejected {
			return at(stopped, reasonNodeRejected, "%s refused %s: %s", n.name, release, cause)
		}
		return at(stopped, reasonNodeFailed, "%s failed to upgrade to %s: %s", n.name, release, cause)
	case n.version.Compare(r.target) > 0 && r.upgrade.Status.CompletedAt != nil:
		return at(done, "", "%s is already at %s, which is past %s", n.name, n.version, r.target)
	case holder != nil:
		return at(waiting, reasonWaitingForUpgrade, "%s is waiting for the upgrade %s", n.name, displayName(holder))
	case n.version.IsZero():
		return at(waiting, reasonWaitingForNode, "%s has not reported its version in a MonoKSConfig", n.name)
	case n.version == r.target:
		return at(done, "", "%s is already at %s", n.name, r.target)
	}
	plan := r.source.ForBoard(n.board).Plan
	if r.upgrade.Spec.AllowDowngrade && r.target.Compare(n.version) < 0 {
		plan = r.source.ForBoard(n.board).PlanBack
	}
	path, err := plan(n.version, r.target)
	if errors.Is(err, catalog.ErrDowngrade) {
		return at(impossible, reasonDowngrade, "%s: %v", n.name, err)
	} else if err != nil {
		return at(impossible, reasonNoPath, "%s (board %s): %v", n.name, cmp.Or(n.board, "unknown"), err)
	}
	return part{node: n, progress: progress, stage: due, path: path}
}

// reached reports whether progress records the end of the last hop.
func (r *rollout) reached(progress *v1alpha1.OSUpgradeProgress) bool {
	if progress == nil {
		return false
	}
	status, target := progress.Status, r.target.String()
	return status.Phase == v1alpha1.ProgressCompleted && status.TargetVersion == target && cmp.Or(status.CurrentTo, target) == target
}

// stoppedAt reports whether the node gave up on a release that the upgrade
// still has. An edit that corrects the release clears that, as does a raised retry.
func (r *rollout) stoppedAt(progress *v1alpha1.OSUpgradeProgress) bool {
	if progress == nil || progress.Spec.Release == nil || r.retries(progress) {
		return false
	}
	return gaveUp(progress) && progress.Status.TargetVersion == r.target.String() &&
		slices.ContainsFunc(r.source.Images, func(image catalog.Image) bool { return releaseOf(image) == *progress.Spec.Release })
}

// retries reports whether the node gave up, and has been granted another try since it began.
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

// halted returns the part that halts the rollout, or nil.
func (r *rollout) halted() *part { return cmp.Or(r.first(stopped), r.first(impossible)) }

// holdBack makes due nodes wait, if the rollout is halted or paused, or if they
// are a hop ahead of another.
func (r *rollout) holdBack() {
	cause, minor := r.halted(), r.target.Minor
	for _, p := range r.parts {
		if p.stage == due || p.stage == inTurn {
			minor = min(minor, p.node.version.Minor+1)
		}
	}
	for i, p := range r.parts {
		switch {
		case p.stage != due:
		case cause != nil:
			r.parts[i].stage, r.parts[i].message = waiting, "the rollout is halted at "+cause.node.name
		case r.upgrade.Spec.Paused:
			r.parts[i].stage, r.parts[i].reason, r.parts[i].message = waiting, reasonPaused, "the rollout is paused; set spec.paused to false to go on"
		case p.path[0].Version.Minor > minor:
			r.parts[i].stage, r.parts[i].message = ahead, fmt.Sprintf("waiting for every node to reach v%d.%d", r.target.Major, minor)
		}
	}
}

// mayTakeTurn keeps workers behind the control planes.
func (r *rollout) mayTakeTurn(p part) bool {
	return p.stage == due && (p.node.controlPlane() || !slices.ContainsFunc(r.parts, func(other part) bool {
		return other.node.controlPlane() && other.stage != done && other.stage != ahead
	}))
}
