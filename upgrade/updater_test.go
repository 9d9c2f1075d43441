package upgrade_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/version"
	. "monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/upgradetest"
)

func TestHealthyReleasesAlternateSlots(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	for _, hop := range [][2]string{{"v1.36.3-r1", "B"}, {"v1.36.3-r2", "A"}} {
		m.Arm(hop[0])
		m.Reboot()
		require.True(t, m.Trial())
		require.NoError(t, m.Verify(t.Context(), upgradetest.Healthy()))
		assert.Equal(t, hop[0]+" is committed in slot "+hop[1], m.LastAttempt().String())
		m.Reboot()
		assert.EqualValues(t, hop[1], m.Boot.Slot)
		assert.False(t, m.Trial())
	}
}

func TestUnhealthyReleaseFallsBackWithItsCause(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.Arm("v1.36.3-r1")
	m.Reboot()
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := m.Verify(t.Context(), Proof{
			Every: time.Second, Uptime: func() time.Duration { return 20*time.Second + time.Since(start) },
			Healthy: func(_ context.Context, gatewayAnswered bool) error {
				assert.True(t, gatewayAnswered)
				return errors.New("the kubelet is not ready")
			},
		})
		require.ErrorIs(t, err, ErrTrialFailed)
		assert.Equal(t, 40*time.Second, time.Since(start), "the deadline counts from the boot")
	})
	assert.True(t, m.MustRecover(), "an agent that died before the reboot still owes it")
	m.Reboot()
	assert.Equal(t, bootenv.A, m.Boot.Slot)
	assert.Equal(t, "v1.36.3-r1 rolled back: it did not become healthy in time: after 1m0s, the kubelet is not ready",
		m.LastAttempt().String())
	m.Arm("v1.36.3-r2")
}

func TestABreakInHealthStartsTheMinuteAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		proof := Proof{For: time.Minute, Every: time.Second, Uptime: func() time.Duration { return time.Since(start) }}
		proof.Healthy = func(context.Context, bool) error {
			if proof.Uptime() == 50*time.Second {
				return errors.New("a hiccup")
			}
			return nil
		}
		require.NoError(t, proof.Await(t.Context(), false))
		assert.Equal(t, 111*time.Second, proof.Uptime())
	})
}

func TestCrashingReleaseFallsBackAfterItsTries(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.Arm("v1.36.3-r1")
	var slots []bootenv.Slot
	for range 5 {
		m.Start()
		slots = append(slots, m.Boot.Slot)
	}
	m.MustRecover()
	assert.Equal(t, []bootenv.Slot{"B", "B", "B", "A", "A"}, slots)
	assert.Contains(t, m.LastAttempt().String(), "v1.36.3-r1 rolled back: it used all its tries")
}

func TestPowerCutBetweenJournalAndBootState(t *testing.T) {
	t.Run("before arming, the release is still staged", func(t *testing.T) {
		m := upgradetest.Install(t, "v1.36.3")
		order := m.Arm("v1.36.3-r1")
		m.ChangeState(bootenv.State.Clear)
		m.Reboot()
		assert.Equal(t, Staged, m.LastAttempt().Phase)
		require.NoError(t, m.BeginTrial(t.Context(), order, false))
	})
	t.Run("after the commit, it is committed", func(t *testing.T) {
		m := upgradetest.Install(t, "v1.36.3")
		m.Arm("v1.36.3-r1")
		m.Reboot()
		m.ChangeState(bootenv.State.Commit)
		m.Reboot()
		assert.Equal(t, Committed, m.LastAttempt().Phase)
	})
	t.Run("before a failed trial is cleared, its reason stands once", func(t *testing.T) {
		m := upgradetest.Install(t, "v1.36.3")
		m.Arm("v1.36.3-r1")
		for range 2 {
			m.ChangeState(func(s bootenv.State) bootenv.State { return s.Arm(bootenv.B).Fail(bootenv.ReasonKernelLoad) })
			m.Reboot()
			assert.Equal(t, bootenv.ReasonKernelLoad.Explain(), m.LastAttempt().Reason)
		}
	})
}

func TestArmedTrialRebootsOnceAndNeverLoops(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.Arm("v1.36.3-r1")
	assert.True(t, m.MustRecover())
	m.BootID = "a boot in which U-Boot spent no try"
	assert.False(t, m.MustRecover())
	assert.Contains(t, m.LastAttempt().String(), "U-Boot did not start its trial")
}

func TestFailedTrialThatIsTheLastResortStaysUp(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.Arm("v1.36.3-r1")
	m.Reboot()
	m.ChangeState(func(s bootenv.State) bootenv.State { return s.Fail(bootenv.ReasonUnhealthy) })
	m.Boot.Notes = []bootenv.Note{bootenv.LastResort}
	assert.False(t, m.MustRecover())
	late := upgradetest.Healthy()
	late.Uptime = func() time.Duration { return time.Hour }
	require.NoError(t, m.Verify(t.Context(), late))
	assert.Equal(t, Committed, m.LastAttempt().Phase)
}

func TestTheFallbackIsNeverOverwritten(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.Arm("v1.36.3-r1")
	another := upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r2"))
	assert.ErrorContains(t, m.Stage(t.Context(), another, nil), "slot B is waiting for its trial")
	m.Reboot()
	assert.ErrorContains(t, m.Stage(t.Context(), another, nil), "slot A is its fallback")
	assert.Error(t, m.BeginTrial(t.Context(), another, false))
	fallback, err := m.Boot.Disk.Manifest(bootenv.A)
	require.NoError(t, err)
	assert.Equal(t, "v1.36.3", fallback.Version.String())
	assert.Equal(t, OnTrial, m.LastAttempt().Phase)

	stale := []bootenv.State{{Committed: bootenv.B}, {Committed: bootenv.A, Trial: bootenv.B}}
	assert.Error(t, CheckSlotUnused(bootenv.B, stale), "the older copy counts too")
	assert.Error(t, CheckSlotUnused(bootenv.B, []bootenv.State{{Committed: bootenv.A}}))
}

func TestOneFlashAtATime(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	order := upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r1"))
	synctest.Test(t, func(t *testing.T) {
		err := m.Locked(t.Context(), func() error { return m.Stage(t.Context(), order, nil) })
		assert.ErrorIs(t, err, ErrBusy)
	})
}

func TestReleaseThatDoesNotFitIsRefusedUnwritten(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3-r1")
	for cause, change := range map[string]func(*manifest.Manifest){
		"for the board other":         func(m *manifest.Manifest) { m.Board = "other" },
		"older than the running":      func(m *manifest.Manifest) { *m = upgradetest.Manifest("v1.36.3") },
		"can't take over a control":   func(m *manifest.Manifest) { *m = upgradetest.Manifest("v1.37.2") },
		"one minor at a time":         func(m *manifest.Manifest) { *m = upgradetest.Manifest("v1.38.0") },
		"it has no Kubernetes":        func(m *manifest.Manifest) { m.Kubernetes = nil },
		"it needs disk format 2":      func(m *manifest.Manifest) { m.Formats.Disk = 2 },
		"can't read this node's jour": func(m *manifest.Manifest) { m.Formats.Journal = 0 },
	} {
		next := upgradetest.Manifest("v1.36.3-r2")
		change(&next)
		order := upgradetest.OrderFor(t, next)
		assert.ErrorContains(t, m.Stage(t.Context(), order, nil), cause)
		assert.Equal(t, Rejected, m.LastAttempt().Phase, cause)
		assert.Error(t, m.BeginTrial(t.Context(), order, false), cause)
	}
	renamed := upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r2"))
	renamed.Version = version.MustParse("v1.36.3-r3")
	assert.ErrorContains(t, m.Stage(t.Context(), renamed, nil), "holds v1.36.3-r2, not v1.36.3-r3")
	_, err := m.Boot.Disk.Manifest(bootenv.B)
	assert.ErrorContains(t, err, "empty")
}

func TestWrongChecksumFailsWithNoSecondTry(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	order := upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r1"))
	file := order.Source
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, file)
	}))
	defer server.Close()
	order.Source, order.Retry.Attempts = server.URL, 3
	order.Checksum = "sha256:c126f918a46e38ba3687fa3a1386dfe3235a475f445e3d86c3c703baa474a6f9"
	require.Error(t, m.Stage(t.Context(), order, nil))
	assert.Equal(t, Failed, m.LastAttempt().Phase)
	assert.Contains(t, m.LastAttempt().Reason, "checksum")
	assert.Zero(t, m.LastAttempt().Retries)
	assert.Error(t, m.BeginTrial(t.Context(), order, false))
}

func TestWithdrawnDownloadIsNoFailure(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	ctx, cancel := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	defer server.Close()
	order := Order{
		Key: "k", Source: server.URL, Checksum: "sha256:c126f918a46e38ba3687fa3a1386dfe3235a475f445e3d86c3c703baa474a6f9",
	}
	require.Error(t, m.Stage(ctx, order, nil))
	assert.Equal(t, Interrupted, m.LastAttempt().Phase)
}

func TestAGuessedBootStateIsSettledByAGoodBoot(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.ChangeState(func(bootenv.State) bootenv.State {
		return bootenv.State{Committed: bootenv.B, Reason: bootenv.ReasonGuessed}
	})
	m.Reboot()
	require.True(t, m.Guessed())
	require.NoError(t, m.Settle(t.Context()))
	m.Reboot()
	assert.False(t, m.Guessed())
	assert.Equal(t, bootenv.A, m.Boot.Slot)
}

func TestLostJournalStillEndsTheTrial(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	m.Arm("v1.36.3-r1")
	require.NoError(t, os.WriteFile(m.Journal().Path, make([]byte, 32<<10), 0o600))
	m.ChangeState(func(s bootenv.State) bootenv.State { return s.Fail(bootenv.ReasonBadSlot) })
	m.Reboot()
	assert.Equal(t, "v1.36.3-r1 rolled back: its slot is damaged", m.LastAttempt().String())
}

func TestJournalOfFormat1Opens(t *testing.T) {
	u := Updater{Root: t.TempDir()}
	want := Attempt{
		Order: "0123456789abcdef", Phase: OnTrial, Slot: bootenv.B, Version: version.MustParse("v1.36.3-r1"),
		Reason: "a reason", Retries: 1,
		Fetched: 2, Reused: 3, Written: 4, ArmedInBoot: "a boot", HealthSeconds: 600, GatewayAnswered: true,
	}
	golden, err := os.ReadFile("testdata/journal-1")
	require.NoError(t, err)
	require.NoError(t, durable.WriteFile(u.Journal().Path, golden, 0o600))
	got, err := u.Attempt()
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestOnlyTheSlotThatTheStateNamesCountsAsCommitted(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	committed := func() bool {
		is, err := m.IsCommitted()
		require.NoError(t, err)
		return is
	}
	assert.True(t, committed())
	m.Arm("v1.36.3-r1")
	m.Reboot()
	assert.False(t, committed(), "on trial")
	require.NoError(t, m.Verify(t.Context(), upgradetest.Healthy()))
	assert.True(t, committed())
	m.Boot.Slot = bootenv.A
	assert.False(t, committed(), "the last resort")
	m.Boot.Slot = bootenv.B
	m.ChangeState(func(s bootenv.State) bootenv.State { s.Reason = bootenv.ReasonGuessed; return s })
	assert.False(t, committed(), "a guess")
}

func TestReleaseMustSuitTheCluster(t *testing.T) {
	m := upgradetest.Install(t, "v1.36.3")
	order := upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r1"))
	m.Cluster = ClusterState{HasOthers: true}
	assert.ErrorContains(t, m.Stage(t.Context(), order, nil), "this node is one of several")
	m.Cluster = ClusterState{EtcdSize: 1 << 60}
	assert.ErrorContains(t, m.Stage(t.Context(), order, nil), "free some space")
	m.Cluster = ClusterState{}
	assert.NoError(t, m.Stage(t.Context(), order, nil))
}
