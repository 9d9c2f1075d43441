package rollout

import (
	"encoding/json"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/retry"
)

const r0, r1, r2 = "v1.36.3", "v1.36.3-r1", "v1.36.3-r2"

func (w *world) follower() *v1alpha1.OSUpgrade {
	u := w.create("updates", "stable")
	u.Spec.Follow = &metav1.Duration{Duration: time.Hour}
	return u
}

// publish has an upgrade read a catalog with that stable version.
func (w *world) publish(u *v1alpha1.OSUpgrade, stable string, changes ...func(*reading)) {
	source, err := parse("inline", []byte(u.Spec.Catalog.Inline))
	require.NoError(w.t, err)
	read := reading{source: source, request: "stable"}
	if read.source.Stable = stable; stable == r0 {
		read.source.Stable += "-r0"
	}
	for _, change := range changes {
		change(&read)
	}
	for _, write := range statusWrites(u, followed(u, read, w.progresses, w.now)) {
		w.perform(write)
	}
	w.settle()
}

func blocking(v string) func(*reading) {
	return func(r *reading) {
		for i, image := range r.source.Images {
			r.source.Images[i].Blocked = image.Version.String() == v
		}
	}
}

func (w *world) fail(u *v1alpha1.OSUpgrade, node string) {
	w.report(u, node, v1alpha1.ProgressStaged)
	w.report(u, node, v1alpha1.ProgressFailed)
}

func TestAFollowerTakesEachVersionAndSkipsOneThatFailed(t *testing.T) {
	w := newWorld(t, "cp="+r0)
	u := w.follower()
	w.publish(u, r0)
	require.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)

	w.publish(u, r1)
	w.fail(u, "cp")
	w.publish(u, r1)
	assert.Equal(t, v1alpha1.UpgradeFailed, u.Status.Phase)
	w.publish(u, r0, blocking(r1))
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
	w.publish(u, r1)
	assert.Empty(t, w.orders(), "it has failed here")

	w.publish(u, r2)
	w.hop(u, "cp")
	assert.Equal(t, "Completed: 1 of 1 nodes have reached "+r2, state(u))
	before := len(w.events)
	w.publish(u, r2)
	assert.Len(t, w.events, before)
}

func TestAVersionThatWasRolledBackByHandWaitsForARetry(t *testing.T) {
	w := newWorld(t, "cp="+r0)
	u := w.follower()
	w.publish(u, r1)
	w.hop(u, "cp")
	w.mirror("cp", r0)
	w.settle()
	w.publish(u, r0)
	w.publish(u, r1)
	assert.Empty(t, w.orders())
	u.Spec.Retry++
	w.publish(u, r1)
	assert.Len(t, w.orders(), 1)
}

func TestARolloutUnderWayKeepsItsVersion(t *testing.T) {
	w := newWorld(t, "cp="+r0, "w="+r0)
	u := w.follower()
	w.publish(u, r1)
	w.report(u, "cp", v1alpha1.ProgressDownloading)
	w.publish(u, r2)
	assert.Equal(t, r1, u.Status.ResolvedVersion)
	w.hop(u, "cp")
	w.publish(u, r2, blocking(r1))
	assert.Equal(t, r1, u.Status.ResolvedVersion)
	w.hop(u, "w")
	w.publish(u, r2)
	assert.Equal(t, r2, u.Status.ResolvedVersion)
}

func TestADeadWorkerDoesNotKeepAClusterOnOneVersion(t *testing.T) {
	w := newWorld(t, "cp="+r0, "w="+r0)
	w.setReady("w", corev1.ConditionUnknown)
	u := w.follower()
	w.publish(u, r1)
	w.hop(u, "cp")
	w.publish(u, r2)
	assert.Equal(t, r2, u.Status.ResolvedVersion)
}

func TestABlockStopsARolloutThatWaitsForItsWindow(t *testing.T) {
	w := newWorld(t, "cp="+r0)
	u := w.follower()
	u.Spec.Window = &v1alpha1.Window{Days: []string{w.now.UTC().AddDate(0, 0, 3).Format("Mon")}}
	w.publish(u, r1)
	w.stage(u)
	require.Equal(t, reasonWaitingForWindow, u.Status.Reason)
	w.publish(u, r1, blocking(r1))
	assert.Equal(t, "Pending: stable: v1.36.3-r1 is blocked in the catalog", state(u))
	assert.Empty(t, w.orders())
}

func TestAFollowerNeverGoesDownUnasked(t *testing.T) {
	w := newWorld(t, "cp="+r2)
	u := w.follower()
	w.publish(u, r1)
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
	w.publish(u, r0, blocking(r1))
	assert.Equal(t, r1, u.Status.ResolvedVersion)
	assert.Empty(t, w.orders())
}

func TestAFollowerSaysWhatIsWrongWithItsCatalogAndKeepsItsVersion(t *testing.T) {
	w := newWorld(t, "cp="+r1)
	u := w.follower()
	w.publish(u, r1)
	for reason, spoil := range map[string]func(*reading){
		reasonCatalogUnavailable: func(r *reading) { r.err = errors.New("no route") },
		reasonCatalogRefused:     func(r *reading) { r.err = retry.Permanent(errors.New("not signed")) },
		reasonCatalogStale:       func(r *reading) { r.source.Expires = w.now.Add(-time.Hour) },
	} {
		w.publish(u, r1, spoil)
		assert.Equal(t, reason, meta.FindStatusCondition(u.Status.Conditions, v1alpha1.ConditionCatalogCurrent).Reason)
		assert.Equal(t, reason, w.events[len(w.events)-1])
		assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
	}
	w.publish(u, r1)
	assert.True(t, meta.IsStatusConditionTrue(u.Status.Conditions, v1alpha1.ConditionCatalogCurrent))
}

func TestEachOutcomeWaitsForItsReport(t *testing.T) {
	w := newWorld(t, "cp="+r0)
	u := w.follower()
	u.Spec.ReportURL = "https://fleet.example.com"
	w.publish(u, r1)
	w.fail(u, "cp")
	w.publish(u, r2)
	w.hop(u, "cp")
	require.Len(t, u.Status.PendingReports, 2)
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.PendingReports[1].Phase)

	failed := u.Status.PendingReports[0]
	failed.Time, u.UID = metav1.Unix(1_800_000_000, 0), "uid"
	got, err := json.MarshalIndent(reportOf(u, failed, "5f0c1e9a-7c1d-4a53-9d0e-2b6f1c8e4a77", []string{"cp"}), "", "  ")
	require.NoError(t, err)
	want, err := os.ReadFile("testdata/report-1.json")
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got)+"\n")
}
