package rollout

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/version"
)

// The reasons of the condition CatalogCurrent, beside reasonCatalogUnavailable.
const (
	reasonCatalogRead    = "CatalogRead"
	reasonCatalogRefused = "CatalogRefused"
	reasonCatalogStale   = "CatalogStale"
)

const maxFailedVersions = 20

// follow reads the catalog of an upgrade with spec.follow, and plans the next reading.
func (c *controller) follow(ctx context.Context, upgrade *v1alpha1.OSUpgrade) error {
	read := c.read(ctx, upgrade)
	if read.err == nil {
		read.err = c.checkTrust(ctx, upgrade, read.source)
	}
	progresses := slices.DeleteFunc(kube.Cached[*v1alpha1.OSUpgradeProgress](c.progresses),
		func(p *v1alpha1.OSUpgradeProgress) bool { return p.Spec.SourceRef.UID != upgrade.UID })
	if err := c.writeStatus(ctx, upgrade, followed(upgrade, read, progresses, metav1.Now())); err != nil {
		return err
	}
	pause := upgrade.Spec.Follow.Duration
	if read.err != nil && !retry.IsPermanent(read.err) {
		// The first failures are often over in seconds, as while the Secret's Role is being written.
		failing := time.Duration(0)
		if c := meta.FindStatusCondition(upgrade.Status.Conditions, v1alpha1.ConditionCatalogCurrent); c != nil &&
			c.Status == metav1.ConditionFalse {
			failing = time.Since(c.LastTransitionTime.Time)
		}
		pause = min(pause, max(failing/2, 2*time.Second), 15*time.Minute)
	}
	c.queue.AddAfter(task{taskResolve, cache.MetaObjectToName(upgrade)}, withJitter(pause))
	return nil
}

// withJitter keeps a fleet that has booted at the same time from asking at the same time.
func withJitter(d time.Duration) time.Duration { return d - d/10 + rand.N(d/5+1) }

// followed returns the status of an upgrade with spec.follow after an attempt to read its catalog.
func followed(
	upgrade *v1alpha1.OSUpgrade, read reading, progresses []*v1alpha1.OSUpgradeProgress, now metav1.Time,
) v1alpha1.OSUpgradeStatus {
	status, next := upgrade.Status, resolved(upgrade, read, now)
	_, current, isPinned := pinnedCatalog(upgrade)
	offered, _ := version.Parse(next.ResolvedVersion) // It is zero if the catalog offers nothing.
	ended := status.Phase == v1alpha1.UpgradeCompleted || status.Phase == v1alpha1.UpgradeFailed
	withdrawn := !read.source.Offers(current) || offered.Compare(current) < 0
	switch {
	case !isPinned:
		status = next
	case read.err != nil:
	case offered == current:
		next.Resolution.Generation = status.Resolution.Generation
		status.Resolution = next.Resolution // The catalog may have gained a board, or corrected a URL.
	case underWay(upgrade, progresses, withdrawn), offered.IsZero() && ended:
	case status.Phase == v1alpha1.UpgradeCompleted && offered.Compare(current) < 0 && !upgrade.Spec.AllowDowngrade:
	default:
		status = next
	}

	condition := metav1.Condition{
		Type: v1alpha1.ConditionCatalogCurrent, Status: metav1.ConditionFalse, LastTransitionTime: now,
		ObservedGeneration: upgrade.Generation,
	}
	switch expires := read.source.Expires; {
	case retry.IsPermanent(read.err):
		condition.Reason, condition.Message = reasonCatalogRefused, clip("its catalog is refused: "+read.err.Error())
	case read.err != nil:
		condition.Reason, condition.Message = reasonCatalogUnavailable, clip("its catalog can't be read: "+read.err.Error())
	case !expires.IsZero() && now.After(expires):
		condition.Reason = reasonCatalogStale
		condition.Message = fmt.Sprintf("its catalog has been stale since %s; "+
			"its owner has not signed it again, or something serves an old copy", expires.UTC().Format(time.DateTime))
	default:
		condition.Status = metav1.ConditionTrue
		condition.Reason, condition.Message = reasonCatalogRead, "its catalog is current"
	}
	status.Conditions = slices.Clone(status.Conditions)
	meta.SetStatusCondition(&status.Conditions, condition)
	return status
}

// underWay reports whether a rollout must keep its version. That holds from its first turn on, unless it waits for a
// node that is down or for a file that stays away. Before that, it holds only while its downloads go well, and not for
// a version that has been withdrawn.
func underWay(upgrade *v1alpha1.OSUpgrade, progresses []*v1alpha1.OSUpgradeProgress, withdrawn bool) bool {
	const manyRetries = 10 // They take about half an hour.
	var inTurn, begun bool
	var retries int32
	for _, p := range progresses {
		ofTarget := p.Spec.Release != nil && p.Status.TargetVersion == upgrade.Status.ResolvedVersion
		inTurn = inTurn || p.Spec.Turn
		begun = begun || ofTarget && p.Status.Phase == v1alpha1.ProgressCompleted || p.Status.CurrentStep > 1
		if p.Status.Phase == v1alpha1.ProgressDownloading {
			retries = max(retries, p.Status.RetryCount)
		}
	}
	reason := upgrade.Status.Reason
	stuck := retries >= manyRetries || reason == reasonWaitingForNode || reason == reasonMaxUnavailable
	downloading := reason == reasonRollingOut && retries == 0 && !withdrawn
	return inTurn || upgrade.Status.Phase == v1alpha1.UpgradeRollingOut && (begun && !stuck || downloading)
}

func hasFailed(upgrade *v1alpha1.OSUpgrade, v version.Version) bool {
	return slices.ContainsFunc(upgrade.Status.FailedVersions, func(f v1alpha1.FailedVersion) bool {
		return f.Version == v.String() && f.Retry >= upgrade.Spec.Retry
	})
}

// withOutcome returns the failed versions after a phase of the resolved one.
func withOutcome(upgrade *v1alpha1.OSUpgrade, phase v1alpha1.UpgradePhase) []v1alpha1.FailedVersion {
	failed, current := upgrade.Status.FailedVersions, upgrade.Status.ResolvedVersion
	isNew := phase == v1alpha1.UpgradeFailed && upgrade.Status.Phase != phase && upgrade.Spec.Follow != nil
	if !isNew && phase != v1alpha1.UpgradeCompleted {
		return failed
	}
	failed = slices.DeleteFunc(slices.Clone(failed), func(f v1alpha1.FailedVersion) bool { return f.Version == current })
	if isNew {
		failed = append(failed, v1alpha1.FailedVersion{Version: current, Retry: upgrade.Spec.Retry})
	}
	return failed[max(0, len(failed)-maxFailedVersions):]
}
