package node

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/status"
)

// step is one named, idempotent part of a boot.
type step struct {
	name  string
	run   func(context.Context) error
	after []*step
	// patience is how long a failure only means "not yet". Meanwhile the step is
	// tried often and quietly. A retry.Permanent error gets none.
	patience time.Duration
	// yields lets later steps go on once it has failed. It is still tried again.
	yields bool
	// skip, if set, says that the step is not for this node. It is then not listed.
	// It must be settled by the time that the steps before it are done.
	skip func() bool
	// follows are the names of the config's fields at whose change it runs again.
	follows string
}

func (s *step) skipped() bool { return s.skip != nil && s.skip() }

var stepBackoff = retry.Backoff{First: time.Second, Max: 30 * time.Second}

// pollAfter is the pause for a step that has been waiting so long. Asking takes
// CPU from what is awaited, so a long wait asks seldom, and overshoots by a twentieth.
func pollAfter(waited time.Duration) time.Duration {
	return min(max(waited/20, 50*time.Millisecond), 10*time.Second)
}

// sequence runs steps and knows how far each is.
type sequence struct {
	steps []*step
	say   func(format string, args ...any)

	mu    sync.Mutex
	state map[*step]*status.Step
	done  map[*step]chan struct{}
	// due has a value while a step is to run again, and repeats waits for those that may.
	due     map[*step]chan struct{}
	repeats sync.WaitGroup
	// stale are the steps that have yet to end an attempt since they came due.
	stale map[*step]bool
}

func newSequence(steps []*step, say func(string, ...any)) *sequence {
	q := &sequence{steps: steps, say: say, state: map[*step]*status.Step{}, done: map[*step]chan struct{}{}, due: map[*step]chan struct{}{}, stale: map[*step]bool{}}
	for _, s := range steps {
		q.state[s], q.done[s] = &status.Step{Name: s.name, State: status.Waiting}, make(chan struct{})
		q.due[s] = make(chan struct{}, 1)
	}
	return q
}

// run returns nil once every step is done, or an error once ctx has ended.
func (q *sequence) run(ctx context.Context) error {
	var group sync.WaitGroup
	for _, s := range q.steps {
		group.Go(func() {
			for _, earlier := range s.after {
				select {
				case <-q.done[earlier]:
				case <-ctx.Done():
					return
				}
			}
			if s.skipped() {
				close(q.done[s])
				return
			}
			q.runStep(ctx, s, sync.OnceFunc(func() { close(q.done[s]) }))
			q.repeats.Go(func() { q.repeat(ctx, s) })
		})
	}
	group.Wait()
	return q.unfinished(q.steps)
}

func (q *sequence) repeat(ctx context.Context, s *step) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-q.due[s]:
			q.runStep(ctx, s, func() {})
		}
	}
}

// again has the steps of these names start over, unless they have yet to begin.
func (q *sequence) again(names ...string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range q.steps {
		if slices.Contains(names, s.name) {
			q.stale[s] = true
			select {
			case q.due[s] <- struct{}{}:
			default:
			}
		}
	}
}

func (s *step) needs(other *step) bool {
	return slices.ContainsFunc(s.after, func(earlier *step) bool { return earlier == other || earlier.needs(other) })
}

// attempt runs a step once, after any that it needs have taken the same change.
func (q *sequence) attempt(ctx context.Context, s *step) error {
	for q.waits(s) {
		if err := retry.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	select {
	case <-q.due[s]: // This attempt answers it.
	default:
	}
	return s.run(ctx)
}

// reported lets the steps that wait for an attempt go on. Any sooner, they could be reported before it.
func (q *sequence) reported(s *step) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stale[s] = len(q.due[s]) > 0
}

func (q *sequence) waits(s *step) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(q.steps, func(other *step) bool { return q.stale[other] && !other.skipped() && s.needs(other) })
}

// runStep calls release once the later steps may go on.
func (q *sequence) runStep(ctx context.Context, s *step, release func()) {
	start := time.Now()
	q.update(s, func(state *status.Step) { state.State = status.Running })
	var said string
	for failures := 0; ; {
		err := q.attempt(ctx, s)
		took := time.Since(start)
		if err == nil {
			q.update(s, func(state *status.Step) {
				*state = status.Step{Name: s.name, State: status.Done, Took: took, Attempts: failures + 1}
			})
			q.say("ok    %s (%.1fs)", s.name, took.Seconds())
			q.reported(s)
			release()
			return
		}
		if ctx.Err() != nil {
			return
		}
		now, pause := status.Running, pollAfter(took)
		if took >= s.patience || retry.IsPermanent(err) {
			failures++
			now, pause = status.Retrying, stepBackoff.Delay(failures)
			if said != err.Error() {
				said = err.Error()
				q.say("FAIL  %s: %s", s.name, said)
			}
		} else {
			slog.Debug("not yet", "step", s.name, "cause", err)
		}
		q.update(s, func(state *status.Step) {
			*state = status.Step{Name: s.name, State: now, Took: took, Attempts: failures, Error: err.Error()}
		})
		q.reported(s)
		if s.yields && failures > 0 {
			release()
		}
		select {
		case <-ctx.Done():
			return
		case <-q.due[s]:
		case <-time.After(pause):
		}
	}
}

func (q *sequence) update(s *step, change func(*status.Step)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change(q.state[s])
}

func (q *sequence) snapshot(steps []*step) []status.Step {
	q.mu.Lock()
	defer q.mu.Unlock()
	var states []status.Step
	for _, s := range steps {
		if !s.skipped() {
			states = append(states, *q.state[s])
		}
	}
	return states
}

// failing reports whether any step has run out of patience.
func (q *sequence) failing() bool {
	return slices.ContainsFunc(q.snapshot(q.steps), func(state status.Step) bool { return state.State == status.Retrying })
}

// unfinished names the first of steps that isn't done, with its cause. As a
// step is listed after those that it needs, that is the one that holds up the rest.
func (q *sequence) unfinished(steps []*step) error {
	for _, state := range q.snapshot(steps) {
		switch {
		case state.State == status.Done:
		case state.Error != "":
			return fmt.Errorf("%s had not succeeded: %s", state.Name, state.Error)
		default:
			return fmt.Errorf("%s had not finished", state.Name)
		}
	}
	return nil
}
