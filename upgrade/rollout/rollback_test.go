package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"

	"monok8s.io/monok8s/api/v1alpha1"
)

// moveByHand changes a node's release without an OSUpgrade, as `ctl rollback` and `ctl upgrade apply` do.
func (w *world) moveByHand(name, to string) {
	w.mirror(name, to)
	w.settle()
}

func TestARollbackShowsInBothStatusesAndIsNotUndone(t *testing.T) {
	w := newWorld(t, "a=v1.36.3")
	u := w.apply("up", "stable")
	w.hop(u, "a")
	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Retry++ }) // This retry is older than the rollback.

	w.moveByHand("a", "v1.36.3")
	status := w.progress(u, "a").Status
	assert.Equal(t, "v1.36.3", status.CurrentVersion)
	assert.Contains(t, status.Message, "a reached v1.36.3-r1, and then went back to v1.36.3")
	assert.Contains(t, state(u), "Failed: a reached v1.36.3-r1, and then went back to v1.36.3")
	assert.Equal(t, "NodeRolledBack", u.Status.Reason)
	assert.Equal(t, &v1alpha1.Summary{TargetedNodes: 1, FailedNodes: 1}, u.Status.Summary)
	assert.False(t, meta.IsStatusConditionTrue(u.Status.Conditions, v1alpha1.ConditionCompleted))
	assert.Empty(t, w.orders())

	w.moveByHand("a", "v1.36.3-r1")
	assert.Equal(t, "Completed: 1 of 1 nodes have reached v1.36.3-r1", state(u))
	assert.Equal(t, "v1.36.3-r1", w.progress(u, "a").Status.CurrentVersion)
	assert.NotContains(t, w.progress(u, "a").Status.Message, "went back")
}

func TestARollbackHaltsTheRolloutUntilRetryIsRaised(t *testing.T) {
	w := newWorld(t, "a=v1.36.3", "b=v1.36.3")
	u := w.apply("up", "stable")
	w.hop(u, "a")
	w.moveByHand("a", "v1.36.3")
	assert.Empty(t, w.orders())

	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Retry++ })
	w.hop(u, "a")
	w.hop(u, "b")
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
}

func TestARollbackShowsForANodeThatNeededNoUpgrade(t *testing.T) {
	w := newWorld(t, "a=v1.36.3-r1")
	u := w.apply("up", "stable")
	w.moveByHand("a", "v1.36.3")
	assert.Equal(t, "NodeRolledBack", u.Status.Reason)
	assert.Empty(t, w.orders())
}

func TestTheRollbackOfADowngradeShows(t *testing.T) {
	w := newWorld(t, "a=v1.36.3-r2")
	u := w.apply("down", "stable", func(s *v1alpha1.OSUpgradeSpec) { s.AllowDowngrade = true })
	w.hop(u, "a")
	w.moveByHand("a", "v1.36.3-r2")
	assert.Contains(t, state(u), "Failed: a reached v1.36.3-r1, and then went back to v1.36.3-r2")

	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Retry++ })
	w.hop(u, "a")
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
}

func TestAFinishedProgressFollowsTheNodesVersion(t *testing.T) {
	w := newWorld(t, "a=v1.36.3", "b=v1.36.3")
	u := w.apply("up", "stable")
	w.hop(u, "a")
	w.report(u, "b", v1alpha1.ProgressFailed)
	for _, name := range []string{"a", "b"} {
		w.moveByHand(name, "v1.36.3-r2")
		assert.Equal(t, "v1.36.3-r2", w.progress(u, name).Status.CurrentVersion)
	}
	assert.Equal(t, &v1alpha1.Summary{TargetedNodes: 2, SucceededNodes: 1, FailedNodes: 1}, u.Status.Summary)
}
