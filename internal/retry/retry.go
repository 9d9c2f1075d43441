// Package retry tries things again, with pauses that grow.
package retry

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Backoff is a pause that doubles from First up to Max.
type Backoff struct {
	First, Max time.Duration
	// Attempts limits the calls that Do makes. Zero means no limit but the context.
	Attempts int
}

// Every is a Backoff that doesn't grow, for waiting on a condition.
func Every(interval time.Duration) Backoff {
	return Backoff{First: interval, Max: interval}
}

// Delay returns the pause after the given number of failures in a row.
func (b Backoff) Delay(failures int) time.Duration {
	delay := b.First
	for ; failures > 1 && delay < b.Max; failures-- {
		delay *= 2
	}
	return min(delay, b.Max)
}

// Do calls try until it succeeds, returns a Permanent error, runs out of
// attempts, or ctx ends. Its error always carries the last cause.
func (b Backoff) Do(ctx context.Context, try func() error) error {
	var last error
	for failures := 1; ; failures++ {
		err := try()
		if err == nil || IsPermanent(err) || failures == b.Attempts {
			return err
		}
		// Prefer the previous error to that of an attempt which the deadline interrupted.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if stop := Sleep(ctx, b.Delay(failures)); stop != nil {
			if errors.Is(last, stop) {
				return last
			}
			return fmt.Errorf("%w (%w)", last, stop)
		}
	}
}

// Sleep pauses for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks err as one that a retry can't fix. Nil stays nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

// IsPermanent reports whether err is, or wraps, a Permanent error.
func IsPermanent(err error) bool {
	return errors.As(err, new(permanent))
}
