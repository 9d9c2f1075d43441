package node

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

func recorded(steps ...*step) (*sequence, chan string) {
	lines := make(chan string, 100)
	return newSequence(steps, func(format string, args ...any) { lines <- fmt.Sprintf(format, args...) }), lines
}

func TestStepsWaitOnlyForWhatTheyNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, quick := &step{name: "Slow", run: takes(5 * time.Second)}, &step{name: "Quick", run: takes(2 * time.Second)}
		q, lines := recorded(slow, quick, &step{name: "Last", run: takes(time.Second), after: []*step{slow, quick}})
		start := time.Now()
		require.NoError(t, q.run(t.Context()))
		assert.Equal(t, 6*time.Second, time.Since(start))
		assert.Equal(t, []string{"ok    Quick (2.0s)", "ok    Slow (5.0s)", "ok    Last (1.0s)"}, []string{<-lines, <-lines, <-lines})
	})
}

func TestFailingStepShowsItsCauseOnceAndIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &step{name: "Link", run: failsFor(time.Hour)}
		q, lines := recorded(link, &step{name: "Later", run: takes(0), after: []*step{link}})
		done := make(chan error)
		go func() { done <- q.run(t.Context()) }()
		time.Sleep(time.Minute)
		states := q.snapshot(q.steps)
		assert.Equal(t, []status.StepState{status.Retrying, status.Waiting}, []status.StepState{states[0].State, states[1].State})
		assert.EqualError(t, q.unfinished(q.steps), "Link had not succeeded: no carrier")
		require.NoError(t, <-done)
		assert.Equal(t, "FAIL  Link: no carrier", <-lines)
		assert.Contains(t, <-lines, "ok    Link")
	})
}

func TestPatientStepWaitsQuietly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, lines := recorded(&step{name: "API", run: failsFor(30 * time.Second), patience: time.Minute})
		require.NoError(t, q.run(t.Context()))
		assert.Contains(t, <-lines, "ok    API")
	})
}

func TestStoppedSequenceIsNotDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		q, _ := recorded(&step{name: "Hangs", run: takes(time.Hour)})
		assert.EqualError(t, q.run(ctx), "Hangs had not finished")
	})
}

func TestAYieldingStepHoldsNothingUpAndKeepsTrying(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		images := &step{name: "Images", run: failsFor(time.Minute), yields: true}
		q, lines := recorded(images, &step{name: "Kubelet", run: takes(time.Second), after: []*step{images}})
		require.NoError(t, q.run(t.Context()))
		assert.Equal(t, []string{"FAIL  Images: no carrier", "ok    Kubelet (1.0s)"}, []string{<-lines, <-lines})
		assert.Contains(t, <-lines, "ok    Images")
	})
}

func TestAStepRunsAgainOnlyOnceItHasBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &step{name: "Slow", run: takes(time.Minute)}
		q, lines := recorded(slow, &step{name: "Later", run: takes(0), after: []*step{slow}})
		q.again("Later")
		require.NoError(t, q.run(t.Context()))
		synctest.Wait()
		assert.Len(t, lines, 2)
		q.again("Slow")
		time.Sleep(time.Second)
		q.again("Slow") // It may have read the config before this change.
		assert.EqualError(t, q.unfinished(q.steps), "Slow had not finished")
		time.Sleep(time.Hour)
		assert.Len(t, lines, 4)
	})
}

func TestStepsThatRunAgainKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mount := &step{name: "Mount", run: takes(time.Minute)}
		between := &step{name: "Between", run: takes(0), after: []*step{mount}}
		q, lines := recorded(mount, between, &step{name: "Serve", run: takes(0), after: []*step{between}})
		require.NoError(t, q.run(t.Context()))
		for range 3 {
			<-lines
		}
		q.again("Serve", "Mount")
		assert.Contains(t, <-lines, "Mount")
		assert.Contains(t, <-lines, "Serve")
	})
}
