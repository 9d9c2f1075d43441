package agent

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade"
)

func TestWhatTheAgentReportsAndDoes(t *testing.T) {
	old, next := version.MustParse("v1.36.3"), version.MustParse("v1.36.3-r1")
	at := func(phase upgrade.Phase) upgrade.Attempt {
		return upgrade.Attempt{Order: "ours", Phase: phase, Slot: bootenv.B, Version: next, Reason: "the cause"}
	}
	for name, c := range map[string]struct {
		facts facts
		phase v1alpha1.ProgressPhase
		act   action
	}{
		"a new order": {facts{}, "downloading", stage},
		"another order's failure": {
			facts{attempt: upgrade.Attempt{Order: "theirs", Phase: upgrade.RolledBack}}, "downloading", stage,
		},
		"under way":             {facts{attempt: at(upgrade.Staging), flashing: true}, "downloading", wait},
		"cut short by a reboot": {facts{attempt: at(upgrade.Interrupted)}, "downloading", stage},
		"the slot is taken":     {facts{stageErr: upgrade.ErrBusy}, "pending", stage},
		"staged, with no turn":  {facts{attempt: at(upgrade.Staged)}, "staged", wait},
		"staged, with a turn":   {facts{attempt: at(upgrade.Staged), turn: true}, "rebooting", begin},
		"being drained":         {facts{attempt: at(upgrade.Staged), drain: "a pod"}, "draining", wait},
		"a turn, but etcd needs the node": {facts{
			attempt: at(upgrade.Staged), turn: true, blocker: errors.New("no quorum"),
		}, "staged", wait},
		"a turn for a later Kubernetes": {
			facts{attempt: at(upgrade.Staged), turn: true, handOver: true}, "upgrading", begin,
		},
		"moving the control plane": {facts{attempt: at(upgrade.Upgrading), turn: true}, "upgrading", wait},
		"a turn before it is staged": {
			facts{attempt: at(upgrade.Staging), flashing: true, turn: true}, "downloading", wait,
		},
		"on trial": {facts{
			attempt: at(upgrade.OnTrial), turn: true, slot: "B", running: next, trial: true,
		}, "verifying", wait},
		"on trial for another order": {facts{slot: "B", running: next, trial: true}, "pending", wait},
		"committed": {
			facts{attempt: at(upgrade.Committed), turn: true, slot: "B", running: next}, "completed", wait,
		},
		"upgraded by hand":           {facts{slot: "B", running: next}, "completed", wait},
		"rolled back, with its turn": {facts{attempt: at(upgrade.RolledBack), turn: true}, "failed", wait},
		"failed":                     {facts{attempt: at(upgrade.Failed)}, "failed", wait},
		"refused":                    {facts{attempt: at(upgrade.Rejected)}, "rejected", wait},
		"the node has upgrades off":  {facts{refusal: errors.New("the cause")}, "rejected", wait},
	} {
		t.Run(name, func(t *testing.T) {
			f := c.facts
			f.order = upgrade.Order{Key: "ours", Version: next}
			if f.slot == "" {
				f.slot, f.running = bootenv.A, old
			}
			status, act := decide(f, v1alpha1.OSUpgradeProgressStatus{CurrentVersion: old.String()})
			assert.Equal(t, c.phase, status.Phase)
			assert.Equal(t, c.act, act)
			assert.Equal(t, c.phase == "completed", status.CurrentVersion == next.String())
			if c.phase == "failed" || c.phase == "rejected" {
				assert.Contains(t, status.FailureReason, "the cause")
			}
		})
	}
}

func progressObject(uid string, created int64) *v1alpha1.OSUpgradeProgress {
	return &v1alpha1.OSUpgradeProgress{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid), CreationTimestamp: metav1.NewTime(time.Unix(created, 0))},
		Spec: v1alpha1.OSUpgradeProgressSpec{Release: &v1alpha1.Release{
			Version: "v1.36.3-r1", URL: "https://updates.example.com/r1",
		}},
	}
}

func TestTheOldestOrderGoesFirstUnlessAnotherHasBegun(t *testing.T) {
	idle, over := progressObject("a", 1), progressObject("b", 2)
	older, newer := progressObject("c", 3), progressObject("d", 4)
	idle.Spec.Release, over.Status.Phase = nil, v1alpha1.ProgressFailed
	all := []*v1alpha1.OSUpgradeProgress{newer, idle, older, over}
	assert.Same(t, older, pick(all, upgrade.Attempt{Order: keyOf(over)}))
	assert.Same(t, newer, pick(all, upgrade.Attempt{Order: keyOf(newer)}))
	assert.Nil(t, pick([]*v1alpha1.OSUpgradeProgress{idle, over}, upgrade.Attempt{}))
}

func TestAnOrderIsNewWhenItsObjectOrReleaseIs(t *testing.T) {
	p := progressObject("a", 1)
	key := keyOf(p)
	// The release on trial finds the old one's journal by this key.
	assert.Equal(t, "fa4c67dd34a77912b59319a2785386b8", key)
	assert.NotEqual(t, key, keyOf(progressObject("b", 1)))
	p.Spec.Turn = true
	assert.Equal(t, key, keyOf(p))
	p.Spec.Retry = 1
	assert.NotEqual(t, key, keyOf(p))
	p.Spec.Retry, p.Spec.Release.Checksum = 0, "corrected"
	assert.NotEqual(t, key, keyOf(p))
}

func TestTheClusterCannotOrderALocalFile(t *testing.T) {
	p := progressObject("a", 1)
	p.Spec.Release.URL = "/var/tmp/release.img.zst"
	_, err := orderOf(p)
	assert.ErrorContains(t, err, "not an http or https URL")
}
