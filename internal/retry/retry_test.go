package retry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	errBusy = errors.New("busy")
	backoff = Backoff{First: time.Second, Max: 5 * time.Second}
)

func TestDelayDoublesUpToTheMost(t *testing.T) {
	for failures, seconds := range map[int]time.Duration{0: 1, 1: 1, 2: 2, 3: 4, 4: 5, math.MaxInt: 5} {
		assert.Equal(t, seconds*time.Second, backoff.Delay(failures), "after %d", failures)
		assert.Equal(t, time.Minute, Every(time.Minute).Delay(failures))
	}
}

func TestDoPausesBetweenTriesUntilOneSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seconds []float64
		start := time.Now()
		assert.NoError(t, backoff.Do(t.Context(), func() error {
			if seconds = append(seconds, time.Since(start).Seconds()); len(seconds) < 5 {
				return errBusy
			}
			return nil
		}))
		assert.Equal(t, []float64{0, 1, 3, 7, 12}, seconds)
	})
}

func TestDoReturnsTheLastErrorWhenAttemptsRunOut(t *testing.T) {
	tries := 0
	err := Backoff{Attempts: 3}.Do(t.Context(), func() error {
		tries++
		return fmt.Errorf("try %d", tries)
	})
	assert.EqualError(t, err, "try 3")
}

func TestPermanentErrorEndsDoAtOnce(t *testing.T) {
	tries := 0
	err := Backoff{Attempts: 3}.Do(t.Context(), func() error {
		tries++
		return fmt.Errorf("flashing: %w", Permanent(errBusy))
	})
	assert.Equal(t, 1, tries)
	assert.EqualError(t, err, "flashing: busy")
	assert.ErrorIs(t, err, errBusy)
	assert.True(t, IsPermanent(err))
}

func TestOnlyMarkedErrorsArePermanent(t *testing.T) {
	assert.NoError(t, Permanent(nil))
	assert.False(t, IsPermanent(nil))
	assert.False(t, IsPermanent(errBusy))
	assert.True(t, IsPermanent(errors.Join(errBusy, Permanent(errBusy))))
}

func TestDeadlineDoesNotHideTheCause(t *testing.T) {
	for name, c := range map[string]struct {
		hangsAt int
		want    string
	}{
		"in a pause":       {0, "busy (context deadline exceeded)"},
		"in the first try": {1, "asking: context deadline exceeded"},
		"in a later try":   {2, "busy (context deadline exceeded)"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			tries := 0
			err := backoff.Do(ctx, func() error {
				if tries++; tries != c.hangsAt {
					return errBusy
				}
				<-ctx.Done()
				return fmt.Errorf("asking: %w", ctx.Err())
			})
			assert.EqualError(t, err, c.want, name)
			assert.ErrorIs(t, err, context.DeadlineExceeded, name)
		})
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	assert.NoError(t, Sleep(ctx, 0))
	cancel()
	assert.ErrorIs(t, Sleep(ctx, 24*time.Hour), context.Canceled)
}
