package steps

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/status"
)

func takes(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { return retry.Sleep(ctx, d) }
}

func failsFor(d time.Duration) func(context.Context) error {
	end := time.Now().Add(d)
	return func(context.Context) error {
		if time.Now().Before(end) {
			return errors.New("no carrier")
		}
		return nil
	}
}

// start runs steps until the test ends, and returns the lines that they print.
func start(t *testing.T, steps ...*Step) (*Sequence, chan string) {
	lines := make(chan string, 100)
	q := New(steps, func(format string, args ...any) { lines <- fmt.Sprintf(format, args...) })
	go func() { assert.NoError(t, q.Run(t.Context())) }()
	return q, lines
}

func TestStepsWaitOnlyForWhatTheyNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, quick := &Step{Name: "Slow", Run: takes(5 * time.Second)}, &Step{Name: "Quick", Run: takes(2 * time.Second)}
		q, lines := start(t, slow, quick, &Step{Name: "Last", Run: takes(time.Second), After: []*Step{slow, quick}})
		began := time.Now()
		require.True(t, q.AwaitDone(t.Context()))
		assert.Equal(t, 6*time.Second, time.Since(began))
		assert.Equal(t, []string{"ok    Quick (2.0s)", "ok    Slow (5.0s)", "ok    Last (1.0s)"},
			[]string{<-lines, <-lines, <-lines})
	})
}

func TestFailingStepShowsItsCauseOnceAndIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &Step{Name: "Link", Run: failsFor(time.Hour)}
		q, lines := start(t, link, &Step{Name: "Later", Run: takes(0), After: []*Step{link}})
		time.Sleep(time.Minute)
		states := q.States()
		assert.Equal(t, status.Retrying, states[0].State)
		assert.Equal(t, status.Waiting, states[1].State)
		assert.EqualError(t, q.FirstUnfinished(q.steps), "Link had not succeeded: no carrier")
		assert.Equal(t, []string{"Link: no carrier"}, q.Problems())
		require.True(t, q.AwaitDone(t.Context()))
		assert.Equal(t, "FAIL  Link: no carrier", <-lines)
		assert.Contains(t, <-lines, "ok    Link")
	})
}

func TestAStepWithinItsGraceWaitsQuietly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, lines := start(t, &Step{Name: "API", Run: failsFor(30 * time.Second), Grace: time.Minute})
		require.True(t, q.AwaitDone(t.Context()))
		assert.Contains(t, <-lines, "ok    API")
	})
}

func TestStoppedSequenceIsNotDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		q, _ := start(t, &Step{Name: "Hangs", Run: takes(time.Hour)})
		assert.False(t, q.AwaitDone(ctx))
		assert.EqualError(t, q.FirstUnfinished(q.steps), "Hangs had not finished")
	})
}

func TestANonBlockingStepHoldsNothingUpAndKeepsTrying(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		images := &Step{Name: "Images", Run: failsFor(time.Minute), NonBlocking: true}
		q, lines := start(t, images, &Step{Name: "Kubelet", Run: takes(time.Second), After: []*Step{images}})
		require.True(t, q.AwaitDone(t.Context()))
		assert.Equal(t, []string{"FAIL  Images: no carrier", "ok    Kubelet (1.0s)"}, []string{<-lines, <-lines})
		assert.Contains(t, <-lines, "ok    Images")
	})
}

func TestAStepRunsAgainOnlyOnceItHasBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &Step{Name: "Slow", Run: takes(time.Minute)}
		q, lines := start(t, slow, &Step{Name: "Later", Run: takes(0), After: []*Step{slow}})
		q.Rerun("Later")
		require.True(t, q.AwaitDone(t.Context()))
		synctest.Wait()
		assert.Len(t, lines, 2)
		q.Rerun("Slow")
		time.Sleep(time.Second)
		q.Rerun("Slow") // It may have read the config before this change.
		assert.EqualError(t, q.FirstUnfinished(q.steps), "Slow had not finished")
		time.Sleep(time.Hour)
		assert.Len(t, lines, 4)
	})
}

func TestStepsThatRunAgainKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mount := &Step{Name: "Mount", Run: takes(time.Minute)}
		between := &Step{Name: "Between", Run: takes(0), After: []*Step{mount}}
		q, lines := start(t, mount, between, &Step{Name: "Serve", Run: takes(0), After: []*Step{between}})
		require.True(t, q.AwaitDone(t.Context()))
		for range 3 {
			<-lines
		}
		q.Rerun("Serve", "Mount")
		assert.Contains(t, <-lines, "Mount")
		assert.Contains(t, <-lines, "Serve")
	})
}

func TestTheSequenceIsDoneEvenIfAStepRunsAgainWhileTheLastOneEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		links := &Step{Name: "Links", Run: takes(10 * time.Second)}
		q, _ := start(t, links, &Step{Name: "Ready", Run: takes(5 * time.Second), After: []*Step{links}})
		began := time.Now()
		time.Sleep(12 * time.Second)
		q.Rerun("Links")
		require.True(t, q.AwaitDone(t.Context()))
		assert.Equal(t, 22*time.Second, time.Since(began))
	})
}

func TestASkippedStepIsNotRunOrListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		join := &Step{Name: "Join", Run: failsFor(time.Hour), Skip: func() bool { return true }}
		q, lines := start(t, join, &Step{Name: "Later", Run: takes(0), After: []*Step{join}})
		q.Rerun("Join")
		require.True(t, q.AwaitDone(t.Context()))
		assert.Equal(t, "ok    Later (0.0s)", <-lines)
		assert.Len(t, q.States(), 1)
	})
}
