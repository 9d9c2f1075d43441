package rollout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"monok8s.io/monok8s/api/v1alpha1"
)

func TestTurnLastsUntilTheMirrorShowsTheCommit(t *testing.T) {
	w := newWorld(t, "cp=v1.36.3")
	u := w.apply("up", "stable")
	assert.Equal(t, "Accepted: stable resolved to v1.36.3-r1", state(u))
	w.report(u, "cp", v1alpha1.ProgressDownloading)
	assert.Empty(t, w.turns())
	w.report(u, "cp", v1alpha1.ProgressStaged)
	w.report(u, "cp", v1alpha1.ProgressCompleted)
	assert.Contains(t, state(u), "RollingOut: cp has committed")

	w.mirror("cp", "v1.36.3-r1")
	w.settle()
	assert.Empty(t, w.turns())
	assert.Equal(t, &v1alpha1.Summary{TargetedNodes: 1, SucceededNodes: 1}, u.Status.Summary)
	assert.True(t, meta.IsStatusConditionTrue(u.Status.Conditions, v1alpha1.ConditionReady))
	assert.Equal(t, []string{"Resolved", "Staging", "RollingOut", "TurnGiven", "NodeUpgraded", "Completed"}, w.events)
}

func TestControlPlanesGoFirstAndEveryNodeFinishesAHop(t *testing.T) {
	w := newWorld(t, "a=v1.35.3", "cp=v1.35.3")
	u := w.apply("up", "latest")
	w.report(u, "a", v1alpha1.ProgressStaged)
	assert.Empty(t, w.turns())
	assert.Contains(t, state(u), "waits for the control planes")
	w.report(u, "cp", v1alpha1.ProgressStaged)
	w.mirror("cp", "v1.36.3-r2")
	w.report(u, "cp", v1alpha1.ProgressCompleted)
	assert.Equal(t, "waiting for every node to reach v1.36", w.progress(u, "cp").Status.Message)

	w.hop(u, "a")
	status := w.progress(u, "cp").Status
	assert.Equal(t, "pending [v1.36.3-r2 v1.37.2] 2 v1.36.3-r2 v1.37.2",
		fmt.Sprintf("%s %s %d %s %s", status.Phase, status.PlannedPath, status.CurrentStep,
			status.CurrentFrom, status.CurrentTo))
	w.hop(u, "cp")
	w.hop(u, "a")
	assert.Equal(t, "Completed: 2 of 2 nodes have reached v1.37.2", state(u))
}

func TestAPauseLetsOnlyTheNodeInItsTurnGoOn(t *testing.T) {
	w := newWorld(t, "a=v1.36.3", "cp=v1.36.3")
	u := w.apply("up", "stable")
	w.report(u, "a", v1alpha1.ProgressStaged)
	w.report(u, "cp", v1alpha1.ProgressStaged)
	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Paused = true })
	assert.Equal(t, []string{"cp"}, w.turns())
	w.mirror("cp", "v1.36.3-r1")
	w.report(u, "cp", v1alpha1.ProgressCompleted)
	assert.Nil(t, w.progress(u, "a").Spec.Release)
	assert.Contains(t, state(u), "Pending: the rollout is paused")

	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Paused = false })
	w.hop(u, "a")
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
}

func TestNodeAtTheVersionGetsNoRelease(t *testing.T) {
	w := newWorld(t, "cp=v1.36.3-r1")
	u := w.apply("up", "stable")
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
	assert.Nil(t, w.progress(u, "cp").Spec.Release)
}

func TestOneNodeWithoutAPathStopsAllBeforeTheyStart(t *testing.T) {
	for at, want := range map[string]string{"v1.36.3-r2": "a downgrade is not allowed",
		"v1.34.0": "v1.35 is not in the catalog"} {
		w := newWorld(t, "cp=v1.36.3", "odd="+at)
		u := w.apply("up", "stable")
		assert.Equal(t, v1alpha1.UpgradeRejected, u.Status.Phase)
		assert.Contains(t, u.Status.Message, want)
		assert.Equal(t, v1alpha1.ProgressRejected, w.progress(u, "odd").Status.Phase)
		assert.NotContains(t, w.events, "Staging")
	}
}

func TestFailureHaltsUntilTheReleaseIsCorrected(t *testing.T) {
	w := newWorld(t, "a=v1.36.3", "b=v1.36.3")
	u := w.apply("up", "stable")
	w.report(u, "a", v1alpha1.ProgressStaged)
	w.report(u, "b", v1alpha1.ProgressStaged)
	w.progress(u, "a").Status.FailureReason = "rolled back:\n\x1bpanic"
	w.report(u, "a", v1alpha1.ProgressFailed)
	assert.Equal(t, "Failed: a failed to upgrade to v1.36.3-r1: rolled back:;  panic", state(u))
	assert.True(t, meta.IsStatusConditionTrue(u.Status.Conditions, v1alpha1.ConditionStalled))
	assert.Empty(t, w.orders())

	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Catalog.Inline += "# The same releases.\n" })
	assert.Equal(t, v1alpha1.UpgradeFailed, u.Status.Phase)

	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Catalog = inlineCatalog("b") })
	assert.Empty(t, w.progress(u, "a").Status.FailureReason)
	w.hop(u, "a")
	w.hop(u, "b")
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
}

func TestRaisedRetryGivesAFailedNodeOneMoreTry(t *testing.T) {
	w := newWorld(t, "a=v1.36.3")
	u := w.apply("up", "stable")
	for retry := range int32(2) {
		w.report(u, "a", v1alpha1.ProgressStaged)
		w.report(u, "a", v1alpha1.ProgressFailed)
		require.Equal(t, v1alpha1.UpgradeFailed, u.Status.Phase)
		require.Empty(t, w.orders())
		w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Retry++ })
		require.Len(t, w.orders(), 1)
		assert.Equal(t, retry+1, w.progress(u, "a").Spec.Retry)
	}
	w.hop(u, "a")
	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Retry++ })
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
	assert.Empty(t, w.orders())
}

func TestDowngradeNeedsLeaveAndStaysInItsMinor(t *testing.T) {
	w := newWorld(t, "a=v1.36.3-r7")
	u := w.apply("down", "stable")
	assert.Equal(t, "Downgrade", u.Status.Reason)
	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.AllowDowngrade = true })
	assert.True(t, w.progress(u, "a").Spec.AllowDowngrade)
	w.hop(u, "a")
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)

	w = newWorld(t, "a=v1.37.2")
	u = w.apply("down", "stable")
	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.AllowDowngrade = true })
	assert.Contains(t, state(u), "Rejected: a: v1.36.3-r1 has a lower minor than v1.37.2")
}

func TestFailedUpgradeLetsALaterOneThrough(t *testing.T) {
	w := newWorld(t, "cp=v1.36.3")
	first := w.apply("first", "stable")
	w.report(first, "cp", v1alpha1.ProgressFailed)
	w.hop(w.apply("second", "v1.36.3-r2"), "cp")
	assert.Equal(t, v1alpha1.UpgradeFailed, first.Status.Phase)
}

func TestOlderUpgradeGoesFirstAndStaysCompleted(t *testing.T) {
	w := newWorld(t, "cp=v1.36.3")
	older := w.create("z", "stable")
	younger := w.apply("a", "v1.36.3-r2")
	assert.Equal(t, "Pending: cp is waiting for the upgrade default/z", state(younger))
	w.resolve(older)
	w.settle()
	w.hop(older, "cp")
	w.hop(younger, "cp")
	w.join("new=v1.36.3-r2")
	w.settle()
	assert.Equal(t, "Completed: 2 of 2 nodes have reached v1.36.3-r1", state(older))
	assert.Equal(t, v1alpha1.UpgradeCompleted, younger.Status.Phase)
}

func TestNodeThatJoinsLaterIsPickedUp(t *testing.T) {
	w := newWorld(t)
	u := w.apply("up", "stable")
	assert.Equal(t, reasonNoNodes, u.Status.Reason)
	w.join("a=", "other=v1.36.3")
	delete(w.nodes[1].Labels, v1alpha1.LabelControlAgent)
	w.settle()
	assert.Equal(t, reasonWaitingForNode, u.Status.Reason)
	w.mirror("a", "v1.36.3")
	w.settle()
	w.hop(u, "a")
	assert.Equal(t, "Completed: 1 of 1 nodes have reached v1.36.3-r1", state(u))
}

func TestNodeDeletedInItsTurnFreesTheTurn(t *testing.T) {
	w := newWorld(t, "a=v1.36.3", "b=v1.36.3")
	u := w.apply("up", "stable")
	w.report(u, "a", v1alpha1.ProgressStaged)
	w.nodes = w.nodes[1:]
	w.hop(u, "b")
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
}

func TestEditsWaitForTheTurnToEnd(t *testing.T) {
	w := newWorld(t, "a=v1.36.3", "b=v1.36.3")
	u := w.apply("up", "stable")
	w.report(u, "a", v1alpha1.ProgressStaged)
	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) {
		s.DesiredVersion, s.NodeSelector = "v1.36.3-r2", &metav1.LabelSelector{MatchLabels: map[string]string{"name": "b"}}
	})
	assert.Equal(t, "v1.36.3-r1", w.progress(u, "a").Spec.Release.Version)
	assert.Equal(t, "v1.36.3-r2", w.progress(u, "b").Spec.Release.Version)
	w.hop(u, "a")
	assert.Len(t, w.progresses, 1)
}

func TestUpgradeMadeAgainStartsAfresh(t *testing.T) {
	w := newWorld(t, "cp=v1.36.3")
	w.report(w.apply("up", "stable"), "cp", v1alpha1.ProgressFailed)
	w.upgrades = nil
	assert.Equal(t, v1alpha1.UpgradeAccepted, w.apply("up", "stable").Status.Phase)
	assert.Len(t, w.progresses, 1)
}

func TestLongestNamesGiveAValidName(t *testing.T) {
	long := strings.Repeat("abc.", 63) + "d"
	w := newWorld(t, long+"=v1.36.3")
	assert.Empty(t, validation.IsDNS1123Subdomain(w.progress(w.apply(long, "stable"), long).Name))
}
