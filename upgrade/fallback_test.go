package upgrade_test

import (
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	. "monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/upgradetest"
)

// burnTries boots a trial until its tries are gone, and then the fallback.
func burnTries(t *testing.T, m *upgradetest.Machine) {
	t.Helper()
	for range bootenv.Tries + 1 {
		m.Reboot()
	}
	require.False(t, m.Trial())
}

func TestReleaseThatOnlyLostPowerGetsOneMoreTrial(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	order := upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r1"))
	order.ByHand = true
	require.NoError(t, m.Stage(t.Context(), order, nil))
	require.NoError(t, m.BeginTrial(t.Context(), order, true))
	burnTries(t, m)
	assert.Equal(t, "v1.36.3-r1 gets a second trial in slot B: the first trial seems to have been cut short by a power loss",
		m.LastAttempt().String())
	for _, want := range []bool{true, false} {
		reboot, err := m.ArmSecondTrial(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, reboot)
		assert.True(t, m.LastAttempt().GatewayAnswered)
		burnTries(t, m)
		assert.Contains(t, m.LastAttempt().String(), "rolled back: it used all its tries")
	}
}

func TestHangIsNoPowerLoss(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.Arm("v1.36.3-r1")
	for range bootenv.Tries {
		m.Reboot()
	}
	m.Start()
	m.Boot.WatchdogReset = true
	m.MustRecover()
	assert.Equal(t, "v1.36.3-r1 rolled back: it hung, and the watchdog reset the board", m.LastAttempt().String())
}

func TestReleaseIsRetriedOnceIfTheOldOneDoesNoBetter(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	fallBack := func(passedAt ...time.Duration) Phase {
		m.Reboot()
		require.ErrorIs(t, m.Fail(t.Context(), bootenv.ReasonUnhealthy, errors.New("no API")), ErrTrialFailed)
		m.Reboot()
		for _, uptime := range passedAt {
			require.NoError(t, m.GrantRetry(t.Context(), uptime, nil))
		}
		return m.LastAttempt().Phase
	}
	m.Arm("v1.36.3-r1")
	assert.Equal(t, RolledBack, fallBack(time.Second, time.Hour), "a restarted agent is no slow boot")
	order := m.Arm("v1.36.3-r2")
	require.Equal(t, Staged, fallBack(time.Hour))
	reboot, err := m.ArmSecondTrial(t.Context())
	require.NoError(t, err)
	assert.False(t, reboot, "that is for the cluster's order, which may have been withdrawn")
	require.NoError(t, m.BeginTrial(t.Context(), order, false))
	assert.Equal(t, RolledBack, fallBack(time.Hour))
}

func TestReleaseThatForgetsItsTrialIsNeverRetried(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.Arm("v1.36.3-r1")
	m.Reboot()
	a := m.LastAttempt()
	require.NoError(t, m.Journal().Save(Attempt{
		Order: a.Order, Phase: a.Phase, Slot: a.Slot, Version: a.Version, HealthSeconds: a.HealthSeconds,
	}))
	m.ChangeState(func(s bootenv.State) bootenv.State { return s.Fail(bootenv.ReasonUnhealthy) })
	m.Reboot()
	require.NoError(t, m.GrantRetry(t.Context(), time.Hour, nil))
	assert.Equal(t, RolledBack, m.LastAttempt().Phase)
}

func TestRescueWaitsForAFlashAndIsNotRepeatedInVain(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.UpgradeTo("v1.36.3-r1")
	synctest.Test(t, func(t *testing.T) {
		require.ErrorIs(t, m.Locked(t.Context(), func() error { return m.RescueRunning(t.Context()) }), ErrBusy)
	})
	require.True(t, Rescuer{m.Boot}.WorthRescuing())
	require.NoError(t, m.RescueRunning(t.Context()))
	assert.Equal(t, "v1.36.3-r1 rolled back: its slot is damaged", m.LastAttempt().String())
	m.Start()
	assert.False(t, m.MayFallBack())
	m.ChangeState(func(s bootenv.State) bootenv.State { return s.Fail(bootenv.ReasonBadSlot) })
	m.Start()
	assert.False(t, Rescuer{m.Boot}.WorthRescuing())
	m.MustRecover()
	assert.Error(t, m.RescueRunning(t.Context()))
}

func TestNothingEndsATrialThatIsOver(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.UpgradeTo("v1.36.3-r1")
	_, limited := m.Deadline()
	assert.False(t, limited)
	require.NoError(t, m.Fail(t.Context(), bootenv.ReasonUnhealthy, errors.New("a service has failed")))
	m.Reboot()
	assert.Equal(t, "v1.36.3-r1 is committed in slot B", m.LastAttempt().String())
	assert.Equal(t, bootenv.B, m.Boot.Slot)
}

func TestVerdictNeedsNoLockAndStands(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.Arm("v1.36.3-r1")
	m.Reboot()
	synctest.Test(t, func(t *testing.T) {
		err := m.Locked(t.Context(), func() error {
			return m.Fail(t.Context(), bootenv.ReasonUnhealthy, errors.New("it hangs"))
		})
		require.ErrorIs(t, err, ErrTrialFailed)
	})
	require.ErrorIs(t, m.Verify(t.Context(), upgradetest.Healthy()), ErrTrialFailed)
	m.Reboot()
	assert.Equal(t, "v1.36.3-r1 rolled back: it did not become healthy in time", m.LastAttempt().String())
}

func TestRollbackLeadsOnlyToAReleaseThatRanWell(t *testing.T) {
	m, order := upgradetest.Install(t, "v1.36.3"), Order{Key: "back"}
	require.ErrorContains(t, m.StagePrevious(t.Context(), order), "no release to go back to")
	m.UpgradeTo("v1.36.3-r1")
	require.NoError(t, m.StagePrevious(t.Context(), order))
	require.NoError(t, m.BeginTrial(t.Context(), order, false))
	m.Reboot()
	require.NoError(t, m.Verify(t.Context(), upgradetest.Healthy()))
	assert.Equal(t, "v1.36.3 is committed in slot A", m.LastAttempt().String())

	require.NoError(t, m.Stage(t.Context(), upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r2")), nil))
	require.ErrorContains(t, m.StagePrevious(t.Context(), order), "v1.36.3-r2 in slot B is not known to have worked")
	require.ErrorContains(t, Rescuer{m.Boot}.Rescue(bootenv.A), "no release to go back to")
}

func TestQuotasCloseTheWayBackOpenly(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.UpgradeTo("v1.36.3-r1")
	require.NoError(t, m.Boot.Disk.OrderQuotas())
	const reason = "its kernel has no quotas"
	assert.ErrorContains(t, m.StagePrevious(t.Context(), Order{Key: "back"}), "can't go back to v1.36.3: "+reason)
	assert.False(t, Rescuer{m.Boot}.WorthRescuing())
	next := upgradetest.Manifest("v1.36.3-r2")
	assert.ErrorContains(t, m.Stage(t.Context(), upgradetest.OrderFor(t, next), nil), reason)
	next.Quotas = true
	assert.NoError(t, m.Stage(t.Context(), upgradetest.OrderFor(t, next), nil))
}

func TestDamagedSlotGivesWayToThePreviousForGood(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.UpgradeTo("v1.36.3-r1")
	require.NoError(t, Rescuer{m.Boot}.Rescue(bootenv.B))
	m.Reboot()
	_, limited := m.Deadline()
	assert.False(t, limited, "there is nothing to fall back on")
	require.NoError(t, m.Verify(t.Context(), upgradetest.Healthy()))
	m.Reboot()
	assert.Equal(t, bootenv.A, m.Boot.Slot)
	assert.Equal(t, "v1.36.3-r1 rolled back: its slot is damaged", m.LastAttempt().String())
	_, err := Rescuer{m.Boot}.Previous()
	require.Error(t, err)
	m.UpgradeTo("v1.36.3-r1")
}

func TestLostBootStateIsRepairedFromTheJournal(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.UpgradeTo("v1.36.3-r1")
	m.Corrupt(true, true)
	m.Start()
	require.Equal(t, bootenv.A, m.Boot.Slot)
	require.True(t, m.MustRecover())
	committed, err := m.IsCommitted()
	require.NoError(t, err)
	assert.False(t, committed, "a guess must not apply its manifests")
	m.Reboot()
	require.NoError(t, m.Verify(t.Context(), upgradetest.Healthy()))
	m.Reboot()
	assert.Equal(t, bootenv.B, m.Boot.Slot)
	assert.Equal(t, "v1.36.3-r1 is committed in slot B", m.LastAttempt().String())
}

func TestJournalHasItsSpaceFromTheFirstBoot(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	before, err := os.Stat(m.Journal().Path)
	require.NoError(t, err)
	m.UpgradeTo("v1.36.3-r1")
	after, err := os.Stat(m.Journal().Path)
	require.NoError(t, err)
	assert.True(t, os.SameFile(before, after))
	assert.Equal(t, before.Size(), after.Size())
}
