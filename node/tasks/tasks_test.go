package tasks

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/status/health"
)

var errLost = errors.New("the lease was lost")

func TestAHealthyRunResetsTheBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pauses []time.Duration
		var failed time.Time
		runs := []time.Duration{0, 0, 0, 0, 0, 0, 0, time.Hour, 0}
		done := make(chan struct{})
		New(t.Context(), new(health.Registry)).Start("the virtual IP", func(context.Context) error {
			if !failed.IsZero() {
				pauses = append(pauses, time.Since(failed)/time.Second)
			}
			if len(runs) == 0 {
				close(done)
				return nil
			}
			time.Sleep(runs[0])
			runs, failed = runs[1:], time.Now()
			return errLost
		})
		<-done
		assert.Equal(t, []time.Duration{1, 2, 4, 8, 16, 30, 30, 1, 2}, pauses)
	})
}

func TestAFailureIsAProblemUntilTheTaskHasRunForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var registry health.Registry
		var runs atomic.Int32
		New(t.Context(), &registry).Start("the virtual IP", func(ctx context.Context) error {
			if runs.Add(1) == 1 {
				return errLost
			}
			return retry.Sleep(ctx, time.Hour)
		})
		time.Sleep(5 * time.Second)
		assert.Equal(t, []string{"the virtual IP: the lease was lost"}, registry.Problems())
		time.Sleep(healthyAfter)
		assert.Empty(t, registry.Problems())
	})
}

func TestALoopRetriesSoonAndRunsWhenWoken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var registry health.Registry
		start, wake := time.Now(), make(chan struct{})
		ran := make(chan time.Duration, 10)
		New(t.Context(), &registry).StartLoop(Loop{
			Name: "routes", Every: time.Hour, Wake: wake, MinPause: time.Second, Failed: errLost,
			Run: func(context.Context) error {
				ran <- time.Since(start)
				if time.Since(start) < 2*time.Second {
					return errLost
				}
				return nil
			},
		})
		assert.Equal(t, []string{"routes: the lease was lost"}, registry.Problems())
		assert.Equal(t, []time.Duration{time.Second, 3 * time.Second}, []time.Duration{<-ran, <-ran})
		wake <- struct{}{}
		assert.Equal(t, []time.Duration{4 * time.Second, time.Hour + 4*time.Second}, []time.Duration{<-ran, <-ran})
		assert.Empty(t, registry.Problems())
	})
}

func TestATaskReplacesTheOneOfItsNameAndItsProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var registry health.Registry
		var oldRuns atomic.Int32
		runner := New(t.Context(), &registry)
		runner.Start("listener", func(context.Context) error { oldRuns.Add(1); return errLost })
		synctest.Wait()
		runner.Start("listener", func(ctx context.Context) error { return retry.Sleep(ctx, time.Hour) })
		assert.Empty(t, registry.Problems())
		time.Sleep(time.Minute)
		assert.EqualValues(t, 1, oldRuns.Load())
	})
}

func TestWaitNamesATaskThatIgnoresItsContextAndNothingStartsLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var registry health.Registry
		ctx, cancel := context.WithCancel(t.Context())
		runner, release := New(ctx, &registry), make(chan struct{})
		defer close(release)
		runner.Start("hung", func(context.Context) error { <-release; return nil })
		runner.Start("polite", func(ctx context.Context) error { return retry.Sleep(ctx, time.Hour) })
		cancel()
		runner.Start("late", func(context.Context) error { t.Error("it was started"); return nil })
		assert.Equal(t, []string{"hung"}, runner.Wait(time.Second))
		assert.Empty(t, registry.Problems(), "being stopped is no failure")
	})
}

func TestALoopsFailureIsReportedOnlyAfterItsGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var registry health.Registry
		New(t.Context(), &registry).StartLoop(Loop{
			Name: "publishing", Run: func(context.Context) error { return errLost },
			StartNow: true, Retry: retry.Every(10 * time.Second), Grace: time.Minute,
		})
		time.Sleep(55 * time.Second)
		assert.Empty(t, registry.Problems())
		time.Sleep(10 * time.Second)
		assert.Equal(t, []string{"publishing: the lease was lost"}, registry.Problems())
	})
}
