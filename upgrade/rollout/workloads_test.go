package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/turn"
)

const shop = "Deployment shop/web"

// withShop returns three nodes with a shop that works, and a rollout that has upgraded the first.
func withShop(t *testing.T, changes ...func(*v1alpha1.OSUpgradeSpec)) (*world, *v1alpha1.OSUpgrade) {
	w := newWorld(t, "cp1="+r0, "cp2="+r0, "cp3="+r0)
	w.survey = &survey{whole: []string{shop}}
	u := w.apply("next", r1, changes...)
	w.hop(u, "cp1")
	return w, u
}

func (w *world) crash(workload, node string) {
	w.survey = &survey{unsteady: []unsteadyPod{{workload, node, workload + " is not ready: it crashes"}}}
	w.settle()
}

func TestAWorkloadThatBreaksOnAnUpgradedNodeHoldsTheRolloutAndThenSendsThatNodeBack(t *testing.T) {
	w, u := withShop(t)
	w.stuck["cp2"] = evicting
	w.stage(u)
	delete(w.stuck, "cp2")
	w.crash(shop, "cp1")
	assert.Equal(t, reasonWaitingForWorkloads, u.Status.Reason)
	assert.Empty(t, w.turns())

	w.now.Time = w.now.Add(11 * time.Minute)
	w.settle()
	assert.Equal(t, "Failed: v1.36.3-r1 broke a workload, so the upgraded nodes go back: "+
		"on cp1, Deployment shop/web is not ready: it crashes", state(u))
	assert.True(t, w.progress(u, "cp1").Spec.GoBack)
	assert.Empty(t, w.orders())
	assert.Empty(t, w.cordoned())

	w.mirror("cp1", r0)
	w.survey = &survey{whole: []string{shop}}
	w.settle()
	assert.Equal(t, reasonWorkloadFailed, u.Status.Reason)
	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Retry++ })
	assert.Len(t, w.orders(), 3)
}

func TestOtherBrokenPodsHoldNoRollout(t *testing.T) {
	ignore := func(s *v1alpha1.OSUpgradeSpec) { s.WorkloadHealth = v1alpha1.WorkloadsIgnored }
	for name, c := range map[string]struct {
		workload, node string
		change         func(*v1alpha1.OSUpgradeSpec)
	}{
		"it never worked":              {"Deployment shop/other", "cp1", func(*v1alpha1.OSUpgradeSpec) {}},
		"its node has the old release": {shop, "cp3", func(*v1alpha1.OSUpgradeSpec) {}},
		"workloads are ignored":        {shop, "cp1", ignore},
	} {
		w, u := withShop(t, c.change)
		w.crash(c.workload, c.node)
		w.stage(u)
		assert.Equal(t, []string{"cp2"}, w.turns(), name)
	}
}

func TestANodeOnTrialIsUncordonedAndToldWhatWorked(t *testing.T) {
	w, u := withShop(t)
	w.stage(u)
	require.Equal(t, []string{"cp2"}, w.cordoned())
	assert.Equal(t, []string{shop}, w.progress(u, "cp2").Spec.ReadyWorkloads)
	w.report(u, "cp2", v1alpha1.ProgressVerifying)
	assert.Empty(t, w.cordoned())
	assert.Equal(t, []string{"cp2"}, w.turns())
}

func TestARolloutEndsWithTheTrialOfItsManifests(t *testing.T) {
	w, u := withShop(t)
	manifests := &w.mirrors["cp1"].Status.ControlPlane.Manifests
	*manifests = new(v1alpha1.ManifestsStatus)
	w.hop(u, "cp2")
	w.hop(u, "cp3")
	assert.Equal(t, reasonWaitingForManifests, u.Status.Reason)
	(*manifests).Failure = "it crashes"
	w.settle()
	assert.Equal(t, "Failed: the manifests of v1.36.3-r1 were undone: it crashes", state(u))
	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Retry++ })
	assert.Equal(t, reasonWaitingForManifests, u.Status.Reason)
	*manifests = nil
	w.settle()
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
}

func TestNeitherAnOutageNorTheManifestsTrialSendsNodesBack(t *testing.T) {
	w, u := withShop(t)
	w.crash(shop, "cp1")
	w.now.Time = w.now.Add(time.Hour)
	w.survey.since = w.now.Time
	w.settle()
	assert.NotEqual(t, v1alpha1.UpgradeFailed, u.Status.Phase)

	w.survey, w.mirrors["cp1"].Status.ControlPlane.Manifests = &survey{}, new(v1alpha1.ManifestsStatus)
	w.hop(u, "cp2")
	w.hop(u, "cp3")
	w.crash(shop, "cp1")
	w.now.Time = w.now.Add(time.Hour)
	w.settle()
	assert.Equal(t, reasonWaitingForManifests, u.Status.Reason)
}

func TestABudgetDoesNotKeepANodeOnAReleaseThatBrokeItsWorkload(t *testing.T) {
	w := newWorld(t, "cp="+r1, "w="+r1)
	w.stuck["w"] = "pod shop/web can't be evicted"
	turn.Requested.Set(w.node("w"), turn.Request{Key: "back", Version: version.MustParse(r0), Urgent: true})
	w.settle()
	mark, _ := turn.Marked.Get(w.node("w"))
	require.False(t, mark.Drained)
	w.now.Time = w.now.Add(2 * time.Minute)
	w.settle()
	mark, _ = turn.Marked.Get(w.node("w"))
	assert.True(t, mark.Drained)
}
