package upgrade

import (
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
)

// burnTries boots a trial until its tries are gone, and then the fallback.
func (m *machine) burnTries() {
	m.t.Helper()
	for range bootenv.Tries + 1 {
		m.reboot()
	}
	require.False(m.t, m.Trial())
}

func TestReleaseThatOnlyLostPowerGetsOneMoreTrial(t *testing.T) {
	m := install(t, "v1.36.3")
	order := orderFor(t, manifest("v1.36.3-r1"))
	order.ByHand = true
	require.NoError(t, m.Stage(t.Context(), order, nil))
	require.NoError(t, m.beginTrial(t.Context(), order, true))
	m.burnTries()
	assert.Equal(t, "v1.36.3-r1 gets a second trial in slot B: its first showed nothing but lost power", m.attempt().String())
	for _, want := range []bool{true, false} {
		reboot, err := m.ArmSecondTrial(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, reboot)
		assert.True(t, m.attempt().GatewayAnswered)
		m.burnTries()
		assert.Contains(t, m.attempt().String(), "rolled back: it used all its tries")
	}
}

func TestHangIsNoPowerLoss(t *testing.T) {
	m := install(t, "v1.36.3")
	m.arm("v1.36.3-r1")
	for range bootenv.Tries {
		m.reboot()
	}
	m.start()
	m.Boot.WatchdogReset = true
	m.recover()
	assert.Equal(t, "v1.36.3-r1 rolled back: it hung, and the watchdog reset the board", m.attempt().String())
}

func TestReleaseIsExcusedOnceIfTheOldOneDoesNoBetter(t *testing.T) {
	m := install(t, "v1.36.3")
	fallBack := func(passedAt ...time.Duration) Phase {
		m.reboot()
		require.ErrorIs(t, m.Fail(t.Context(), bootenv.ReasonUnhealthy, errors.New("no API")), ErrTrialFailed)
		m.reboot()
		for _, uptime := range passedAt {
			require.NoError(t, m.Excuse(t.Context(), uptime))
		}
		return m.attempt().Phase
	}
	m.arm("v1.36.3-r1")
	assert.Equal(t, RolledBack, fallBack(time.Second, time.Hour), "a restarted agent is no slow boot")
	order := m.arm("v1.36.3-r2")
	require.Equal(t, Staged, fallBack(time.Hour))
	reboot, err := m.ArmSecondTrial(t.Context())
	require.NoError(t, err)
	assert.False(t, reboot, "that is for the cluster's order, which may have been withdrawn")
	require.NoError(t, m.beginTrial(t.Context(), order, false))
	assert.Equal(t, RolledBack, fallBack(time.Hour))
}

func TestReleaseThatForgetsItsTrialIsNeverExcused(t *testing.T) {
	m := install(t, "v1.36.3")
	m.arm("v1.36.3-r1")
	m.reboot()
	a := m.attempt()
	require.NoError(t, m.journal().Save(Attempt{Order: a.Order, Phase: a.Phase, Slot: a.Slot, Version: a.Version, HealthSeconds: a.HealthSeconds}))
	m.change(func(s bootenv.State) bootenv.State { return s.Fail(bootenv.ReasonUnhealthy) })
	m.reboot()
	require.NoError(t, m.Excuse(t.Context(), time.Hour))
	assert.Equal(t, RolledBack, m.attempt().Phase)
}

func TestRescueWaitsForAFlashAndIsNotRepeatedInVain(t *testing.T) {
	m := install(t, "v1.36.3")
	m.upgradeTo("v1.36.3-r1")
	synctest.Test(t, func(t *testing.T) {
		require.ErrorIs(t, m.locked(t.Context(), func() error { return m.RescueRunning(t.Context()) }), ErrBusy)
	})
	require.True(t, m.WorthRescuing())
	require.NoError(t, m.RescueRunning(t.Context()))
	assert.Equal(t, "v1.36.3-r1 rolled back: its slot is damaged", m.attempt().String())
	m.start()
	assert.False(t, m.MayFallBack())
	m.change(func(s bootenv.State) bootenv.State { return s.Fail(bootenv.ReasonBadSlot) })
	m.start()
	assert.False(t, m.WorthRescuing())
	m.recover()
	assert.Error(t, m.RescueRunning(t.Context()))
}

func TestNothingEndsATrialThatIsOver(t *testing.T) {
	m := install(t, "v1.36.3")
	m.upgradeTo("v1.36.3-r1")
	_, limited := m.Deadline()
	assert.False(t, limited)
	require.NoError(t, m.Fail(t.Context(), bootenv.ReasonUnhealthy, errors.New("a service has failed")))
	m.reboot()
	assert.Equal(t, "v1.36.3-r1 is committed in slot B", m.attempt().String())
	assert.Equal(t, bootenv.B, m.Boot.Slot)
}

func TestVerdictNeedsNoLockAndStands(t *testing.T) {
	m := install(t, "v1.36.3")
	m.arm("v1.36.3-r1")
	m.reboot()
	synctest.Test(t, func(t *testing.T) {
		err := m.locked(t.Context(), func() error { return m.Fail(t.Context(), bootenv.ReasonUnhealthy, errors.New("it hangs")) })
		require.ErrorIs(t, err, ErrTrialFailed)
	})
	require.ErrorIs(t, m.Verify(t.Context(), healthy()), ErrTrialFailed)
	m.reboot()
	assert.Equal(t, "v1.36.3-r1 rolled back: it did not become healthy in time", m.attempt().String())
}

func TestRollbackLeadsOnlyToAReleaseThatRanWell(t *testing.T) {
	m, order := install(t, "v1.36.3"), Order{Key: "back"}
	require.ErrorContains(t, m.StagePrevious(t.Context(), order), "no release to go back to")
	m.upgradeTo("v1.36.3-r1")
	require.NoError(t, m.StagePrevious(t.Context(), order))
	require.NoError(t, m.beginTrial(t.Context(), order, false))
	m.reboot()
	require.NoError(t, m.Verify(t.Context(), healthy()))
	assert.Equal(t, "v1.36.3 is committed in slot A", m.attempt().String())

	require.NoError(t, m.Stage(t.Context(), orderFor(t, manifest("v1.36.3-r2")), nil))
	require.ErrorContains(t, m.StagePrevious(t.Context(), order), "nothing shows that v1.36.3-r2 in slot B has ever run well")
	require.ErrorContains(t, m.Rescue(bootenv.A), "no release to go back to")
}

func TestDamagedSlotGivesWayToThePreviousForGood(t *testing.T) {
	m := install(t, "v1.36.3")
	m.upgradeTo("v1.36.3-r1")
	require.NoError(t, m.Rescue(bootenv.B))
	m.reboot()
	_, limited := m.Deadline()
	assert.False(t, limited, "there is nothing to fall back on")
	require.NoError(t, m.Verify(t.Context(), healthy()))
	m.reboot()
	assert.Equal(t, bootenv.A, m.Boot.Slot)
	assert.Equal(t, "v1.36.3-r1 rolled back: its slot is damaged", m.attempt().String())
	_, err := m.Previous()
	require.Error(t, err)
	m.upgradeTo("v1.36.3-r1")
}

func TestLostBootStateIsRepairedFromTheJournal(t *testing.T) {
	m := install(t, "v1.36.3")
	m.upgradeTo("v1.36.3-r1")
	m.rot(true, true)
	m.start()
	require.Equal(t, bootenv.A, m.Boot.Slot)
	require.True(t, m.recover())
	committed, err := m.IsCommitted()
	require.NoError(t, err)
	assert.False(t, committed, "a guess must not apply its manifests")
	m.reboot()
	require.NoError(t, m.Verify(t.Context(), healthy()))
	m.reboot()
	assert.Equal(t, bootenv.B, m.Boot.Slot)
	assert.Equal(t, "v1.36.3-r1 is committed in slot B", m.attempt().String())
}

func TestJournalHasItsSpaceFromTheFirstBoot(t *testing.T) {
	m := install(t, "v1.36.3")
	before, err := os.Stat(m.journal().Path)
	require.NoError(t, err)
	m.upgradeTo("v1.36.3-r1")
	after, err := os.Stat(m.journal().Path)
	require.NoError(t, err)
	assert.True(t, os.SameFile(before, after))
	assert.Equal(t, before.Size(), after.Size())
}

func TestMemoKeepsItsFormat(t *testing.T) {
	id := idOf(manifest("v1.36.3"))
	assert.EqualValues(t, "c126f918a46e38ba", id)
	all := memo{previous: "01", rescue: "02", restore: "03"}
	assert.Equal(t, "previous:01,rescue:02,restore:03", all.String())
	assert.Equal(t, all, parseMemo("later:thing,"+all.String()))
}

func (m *machine) upgradeTo(v string) {
	m.t.Helper()
	m.arm(v)
	m.reboot()
	require.NoError(m.t, m.Verify(context.Background(), healthy()))
}
