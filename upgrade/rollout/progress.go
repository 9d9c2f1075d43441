package rollout

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
)

var upgradeKind = v1alpha1.GroupVersion.WithKind("OSUpgrade")

// step returns the next write to a node's progress object, if one is needed. The node owns the phase while
// spec.release is set. So a new release takes three writes: withdraw the old one, reset the status, and set the new
// one. That way, one release's phase is never mistaken for another's.
func (r *rollout) step(p *part, c *cluster) (write, bool) {
	if p.progress == nil {
		return write{verb: createProgress, progress: r.newProgress(p.node)}, r.pinned
	}
	// Discard the progress of a node that has been reinstalled.
	if was := p.progress.Spec; p.node.installID != "" && was.InstallID != p.node.installID &&
		(was.InstallID != "" || was.Release == nil) {
		return write{verb: deleteProgress, progress: p.progress}, p.progress.DeletionTimestamp == nil
	}
	// A shallow copy is enough, because nothing is changed through its pointers.
	next, name := new(*p.progress), p.node.Name
	spec := func(e event) (write, bool) { return r.change(updateSpec, p, next, e), true }
	var release *v1alpha1.Release
	if p.stage == due {
		release = new(releaseOf(p.path[0]))
	}
	switch {
	case r.brokeWorkload() && p.upgraded() && p.stage != inTurn:
		next.Spec.GoBack = true
		e := event{reason: "GoingBack", message: name + " is to go back to its previous release"}
		return r.change(updateSpec, p, next, e), !p.progress.Spec.GoBack
	case p.stage == inTurn:
		if next.Status.Phase == v1alpha1.ProgressVerifying {
			p.node.uncordon() // The pods that can run only there must come back for the trial.
		}
		if !turnOver(*p) {
			return write{}, false
		}
		next.Spec.Turn = false
		if next.Status.Phase != v1alpha1.ProgressCompleted {
			return spec(event{})
		}
		return spec(event{reason: "NodeUpgraded", message: fmt.Sprintf("%s is now at %s", name, next.Status.CurrentTo)})
	case p.stage == stopped, p.stage == done && r.reached(next):
		return r.stepFinished(p)
	case !r.pinned && next.Status.Phase.Final():
		// Keep the outcome while an edited source is being resolved again.
		return write{}, false
	case next.Spec.Release != nil && (r.retries(next) || release == nil || *next.Spec.Release != *release):
		next.Spec.Release, next.Spec.Drain, next.Spec.GoBack, next.Spec.ReadyWorkloads = nil, "", false, nil
		return spec(event{})
	}

	if release != nil && next.Spec.Release == nil {
		p.blocker = c.downloadBlocker(p.node, cmp.Or(int(r.upgrade.Spec.MaxDownloads), defaultMaxDownloads))
	}
	if next.Status = r.progressStatus(*p); !equality.Semantic.DeepEqual(next.Status, p.progress.Status) {
		// Reserve the download now, so that nodes get their release in order.
		c.reserveDownload(release != nil && next.Spec.Release == nil && p.blocker == nil)
		return r.change(updateStatus, p, next, event{}), true
	}
	if release == nil || p.blocker != nil {
		return write{}, false
	}
	next.Spec.FlashProfile, next.Spec.HealthTimeout = r.upgrade.Spec.FlashProfile, r.upgrade.Spec.HealthTimeout
	next.Spec.TrialSettings = r.upgrade.Spec.TrialSettings
	next.Spec.CredentialsSecretRef = r.upgrade.Spec.CredentialsSecretRef
	if next.Spec.Release == nil {
		c.reserveDownload(true)
		next.Spec.Release, next.Spec.Retry, next.Spec.AllowDowngrade = release, r.upgrade.Spec.Retry, r.upgrade.Spec.AllowDowngrade
		return spec(event{reason: "Staging", message: fmt.Sprintf("%s is to download %s", name, release.Version)})
	}
	next.Spec.Drain = ""
	if staged(next) {
		switch state := c.advanceTurn(p.node, r.claim(p)); {
		case state.failure != "":
			next.Spec = p.progress.Spec
			s := &next.Status
			s.Phase, s.FailureReason, s.Message = v1alpha1.ProgressFailed, clip(state.failure), clip(state.failure)
			s.LastUpdatedAt, s.CompletedAt = &r.now, &r.now
			return r.change(updateStatus, p, next, event{}), true
		case state.ready:
			next.Spec.Turn = true
			if r.workloads != nil {
				next.Spec.ReadyWorkloads = r.workloads.Ready
			}
			return spec(event{
				reason: "TurnGiven", message: fmt.Sprintf("%s has staged %s, and may reboot into it", name, release.Version),
			})
		default:
			p.blocker, next.Spec.Drain = state.blocker, clip(state.drain)
		}
	}
	if p.progress.Spec.Drain == "" && next.Spec.Drain != "" {
		return spec(event{reason: "Draining", message: name + " is cordoned, and its pods are being evicted"})
	}
	return r.change(updateSpec, p, next, event{}), !equality.Semantic.DeepEqual(next.Spec, p.progress.Spec)
}

// stepFinished keeps the status of a finished progress object in line with the version that its node runs now. The
// phase stays as it is: it records that the node needs no release, so the controller doesn't undo a rollback.
func (r *rollout) stepFinished(p *part) (write, bool) {
	next, retry := new(*p.progress), r.upgrade.Spec.Retry
	outdated := !p.node.version.IsZero() && p.node.version.String() != next.Status.CurrentVersion
	rolledBack := p.reason == reasonNodeRolledBack
	switch {
	case rolledBack && outdated && next.Spec.Retry != retry:
		// Only a retry that is raised after the rollback asks for another upgrade.
		next.Spec.Retry = retry
		return r.change(updateSpec, p, next, event{}), true
	case outdated:
		next.Status.CurrentVersion, next.Status.LastUpdatedAt = p.node.version.String(), &r.now
		if next.Status.Phase == v1alpha1.ProgressCompleted {
			next.Status.Message = clip(p.message)
		}
		return r.change(updateStatus, p, next, event{}), true
	case rolledBack && retry > next.Spec.Retry:
		return write{verb: deleteProgress, progress: p.progress}, p.progress.DeletionTimestamp == nil
	}
	return write{}, false
}

func (r *rollout) change(v verb, p *part, next *v1alpha1.OSUpgradeProgress, e event) write {
	return write{verb: v, progress: next, oldProgress: p.progress, upgrade: r.upgrade, event: e}
}

// staged reports whether the node has staged its release, and has not begun the upgrade.
func staged(progress *v1alpha1.OSUpgradeProgress) bool {
	phase := progress.Status.Phase
	return progress.Spec.Release != nil && (phase == v1alpha1.ProgressStaged || phase == v1alpha1.ProgressDraining)
}

// claim returns a staged node's claim to a turn.
func (r *rollout) claim(p *part) claim {
	spec := r.upgrade.Spec
	c := claim{
		name: turnName(p.progress), to: p.path[0].Version, last: len(p.path) == 1,
		maxUnavailable: r.maxUnavailable, unready: r.unready,
		drainTimeout: cmp.Or(spec.DrainTimeout, &metav1.Duration{Duration: defaultDrainTimeout}).Duration,
	}
	switch {
	case spec.StageOnly:
		c.blocked = &blocker{reasonStaged, "the release is staged; set spec.stageOnly to false to continue"}
	case !p.node.controlPlane() && r.awaited != nil:
		c.blocked = newBlocker(reasonRollingOut, "%s is staged, and waits for the control planes", p.node.Name)
	case !p.marked():
		c.blocked = cmp.Or(r.closed, r.unready)
	}
	return c
}

// turnOver reports whether a turn has ended. It also waits for the mirror, because the next hop and the next upgrade
// are planned from the mirror's version.
func turnOver(p part) bool {
	status := p.progress.Status
	return status.Phase.Final() &&
		(status.Phase != v1alpha1.ProgressCompleted || p.node.version.String() != status.CurrentFrom)
}

func (r *rollout) progressStatus(p part) v1alpha1.OSUpgradeProgressStatus {
	old := p.progress.Status
	status := old
	if p.progress.Spec.Release == nil {
		status = v1alpha1.OSUpgradeProgressStatus{Phase: v1alpha1.ProgressPending, Message: clip(p.message)}
		if p.blocker != nil {
			status.Message = clip(p.blocker.message)
		}
		if !p.node.version.IsZero() {
			status.CurrentVersion = p.node.version.String()
		}
	}
	if r.pinned {
		status.TargetVersion = r.target.String()
	}
	switch p.stage {
	case done:
		status.Phase = v1alpha1.ProgressCompleted
	case impossible:
		status.Phase, status.FailureReason = v1alpha1.ProgressRejected, status.Message
	case due:
		var left []string
		for _, hop := range p.path {
			left = append(left, hop.Version.String())
		}
		// The hops already made stay in the path.
		status.PlannedPath = left
		if made := len(old.PlannedPath) - len(left); made > 0 && slices.Equal(old.PlannedPath[made:], left) {
			status.PlannedPath = old.PlannedPath
		}
		status.CurrentStep = int32(len(status.PlannedPath) - len(left) + 1)
		status.CurrentFrom, status.CurrentTo = p.node.version.String(), left[0]
	default:
		if status.TargetVersion == old.TargetVersion {
			status.PlannedPath = old.PlannedPath
		}
	}
	if p.progress.Spec.Release != nil {
		return status
	}
	status.LastUpdatedAt = old.LastUpdatedAt
	if status.Phase.Final() {
		status.CompletedAt = old.CompletedAt
	}
	if !equality.Semantic.DeepEqual(status, old) {
		status.LastUpdatedAt = &r.now
		if status.Phase.Final() {
			status.CompletedAt = &r.now
		}
	}
	return status
}

func (r *rollout) newProgress(n *node) *v1alpha1.OSUpgradeProgress {
	upgrade := r.upgrade
	// The hash distinguishes upgrades that were recreated under one name, and names that are equal once joined or
	// shortened.
	hash := sha256.Sum256([]byte(string(upgrade.UID) + "/" + n.Name))
	return &v1alpha1.OSUpgradeProgress{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       upgrade.Namespace,
			Name:            fmt.Sprintf("%s-%s-%x", shortName(upgrade.Name), shortName(n.Name), hash[:4]),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(upgrade, upgradeKind)},
		},
		Spec: v1alpha1.OSUpgradeProgressSpec{
			SourceRef: v1alpha1.SourceRef{Name: upgrade.Name, Namespace: upgrade.Namespace, UID: upgrade.UID},
			NodeName:  n.Name, InstallID: n.installID,
		},
	}
}

// shortName shortens an object's name so that it fits in the name of another object.
func shortName(name string) string { return strings.TrimRight(name[:min(len(name), 100)], ".-") }
