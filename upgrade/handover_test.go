package upgrade_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
	. "monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/upgradetest"
)

// upgrading returns a control plane of v1.36.3 that has begun to move to v1.37.2.
func upgrading(t *testing.T) *upgradetest.Machine {
	m := upgradetest.Install(t, "v1.36.3")
	m.Cluster.ControlPlane = version.MustParse("v1.36.3")
	next := upgradetest.Manifest("v1.37.2")
	next.Formats.HandOver = formats.HandOver
	order := upgradetest.OrderFor(t, next)
	require.NoError(t, m.Stage(t.Context(), order, nil))
	reboot, err := m.Begin(t.Context(), order, false)
	require.NoError(t, err)
	require.False(t, reboot)
	return m
}

// noting returns a control plane that writes down what is done to it.
func noting(notes *strings.Builder, handOver func(context.Context) error) ControlPlane {
	note := func(word string) func(context.Context) error {
		return func(context.Context) error { _, err := notes.WriteString(word + " "); return err }
	}
	return ControlPlane{
		Prepare:  func(ctx context.Context, _ version.Version) (bool, error) { return false, note("prepare")(ctx) },
		HandOver: func(ctx context.Context) error { return errors.Join(note("hand-over")(ctx), handOver(ctx)) },
		Repair:   note("repair"), Undo: note("undo"), MayGoDown: func(context.Context) error { return nil },
	}
}

func TestNoTrialIsArmedWhileEtcdNeedsTheNode(t *testing.T) {
	m := upgrading(t)
	cp := noting(new(strings.Builder), func(context.Context) error { return nil })
	for _, blocker := range []error{errors.New("no quorum"), nil} {
		cp.MayGoDown = func(context.Context) error { return blocker }
		reboot, err := m.MoveControlPlane(t.Context(), cp)
		assert.Equal(t, blocker, err)
		assert.Equal(t, blocker == nil, reboot)
	}
}

func TestHandOverThatKeepsFailingIsUndone(t *testing.T) {
	for cause, handOver := range map[string]func(context.Context) error{
		"signal: killed":                  func(context.Context) error { return errors.New("signal: killed") },
		"it had not finished after 10m0s": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		m := upgrading(t)
		var notes strings.Builder
		synctest.Test(t, func(t *testing.T) {
			reboot, err := m.MoveControlPlane(t.Context(), noting(&notes, handOver))
			require.NoError(t, err)
			assert.False(t, reboot)
		})
		assert.Equal(t, "repair prepare hand-over repair hand-over repair hand-over repair undo ", notes.String())
		assert.Contains(t, m.LastAttempt().String(), "v1.37.2 failed 3 times, and was undone: "+cause)
		m.Reboot()
		assert.Equal(t, bootenv.A, m.Boot.Slot)
	}
}

func TestHandOverThatTakesTheMachineDownIsUndone(t *testing.T) {
	m := upgrading(t)
	var notes strings.Builder
	for range HandOverAttempts + 1 {
		ctx, powerCut := context.WithCancel(t.Context())
		_, _ = m.MoveControlPlane(ctx, noting(&notes, func(context.Context) error { powerCut(); return nil }))
		powerCut()
		m.Reboot()
	}
	assert.Equal(t, "repair prepare hand-over repair hand-over repair hand-over repair undo ", notes.String())
	assert.Contains(t, m.LastAttempt().String(), "was undone: a reboot, a power cut")
}

func TestAMovedControlPlaneGetsItsTrialWithoutItsOrder(t *testing.T) {
	m := upgrading(t)
	require.NoError(t, durable.WriteFile(filepath.Join(m.Root, paths.KubeletRan), nil, 0o644))
	assert.ErrorContains(t, m.Stage(t.Context(), upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r1")), nil),
		"the inactive slot is in use")
	var notes strings.Builder
	move := func() {
		reboot, err := m.MoveControlPlane(t.Context(), noting(&notes, func(context.Context) error { return nil }))
		require.NoError(t, err)
		require.True(t, reboot)
	}
	move()
	m.ChangeState(bootenv.State.Clear) // The power went between the journal and the boot state.
	m.Reboot()
	move()
	assert.Equal(t, "repair prepare hand-over ", notes.String())
	m.Reboot()
	deadline, _ := m.Deadline()
	assert.Equal(t, "1m0s", deadline.String())
	require.NoError(t, m.Verify(t.Context(), upgradetest.Healthy()))
	assert.Equal(t, "v1.37.2 is committed in slot B", m.LastAttempt().String())
}

func TestASecondTrialStartsItsHandOverAfresh(t *testing.T) {
	m := upgrading(t)
	var notes strings.Builder
	cp := noting(&notes, func(context.Context) error { return nil })
	_, err := m.MoveControlPlane(t.Context(), cp)
	require.NoError(t, err)
	for range bootenv.Tries + 1 { // Each of its boots loses power.
		m.Reboot()
	}
	_, err = m.Begin(t.Context(), Order{Key: m.LastAttempt().Order}, false)
	require.NoError(t, err)
	_, err = m.MoveControlPlane(t.Context(), cp)
	require.NoError(t, err)
	assert.Equal(t, strings.Repeat("repair prepare hand-over ", 2), notes.String())
}

func TestABootThatNeverGetsToItsHandOverTakesAnotherRelease(t *testing.T) {
	m := upgrading(t)
	var notes strings.Builder
	cp := noting(&notes, nil)
	cp.Repair = func(ctx context.Context) error {
		return m.Stage(ctx, upgradetest.OrderFor(t, upgradetest.Manifest("v1.36.3-r1")), nil)
	}
	_, err := m.MoveControlPlane(t.Context(), cp)
	assert.ErrorContains(t, err, "has replaced this one")
	assert.Equal(t, "v1.36.3-r1 is staged in slot B", m.LastAttempt().String())
}

func TestAnAbandonedMoveIsOnlyUndone(t *testing.T) {
	m := upgrading(t)
	require.NoError(t, m.Abandon(t.Context(), "etcd was restored"))
	var notes strings.Builder
	_, err := m.MoveControlPlane(t.Context(), noting(&notes, nil))
	require.NoError(t, err)
	assert.Equal(t, "repair undo ", notes.String())
	assert.Contains(t, m.LastAttempt().String(), "was given up, and undone: etcd was restored")
}

func TestWhichUpgradesMoveTheControlPlane(t *testing.T) {
	for text, want := range map[string]bool{
		// The running slot, the control plane, and the next slot.
		"v1.36.3 v1.36.3 v1.36.3-r1": false,
		"v1.36.3 v1.36.3 v1.36.4":    true,
		"v1.36.3 v1.36.3 v1.37.2":    true,
		"v1.36.3 v1.37.2 v1.37.2-r1": true,
		"v1.36.3 v1.37.2 v1.36.4":    false,
		"v1.36.4 v1.36.4 v1.36.3":    false,
	} {
		v := strings.Fields(text)
		assert.Equal(t, want, NeedsHandOver(upgradetest.Manifest(v[0]), upgradetest.Manifest(v[2]),
			version.MustParse(v[1])), text)
	}
}
