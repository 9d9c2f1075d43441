package steps

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"monok8s.io/monok8s/config/field"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/status"
)

var backoff = retry.Backoff{First: time.Second, Max: 30 * time.Second}

// pollAfter returns the pause for a step that is within its grace. Asking takes CPU from what the step waits for, so
// a long wait asks seldom, and ends at most a twentieth late.
func pollAfter(waited time.Duration) time.Duration {
	return min(max(waited/20, 50*time.Millisecond), 10*time.Second)
}

// Sequence runs a list of steps. Each step must be listed after those that it needs.
type Sequence struct {
	steps []*Step
	say   func(format string, args ...any)

	mu       sync.Mutex
	progress map[*Step]*progress
	changed  chan struct{} // is closed and replaced whenever progress changes
}

type progress struct {
	status status.Step
	// released is set once the steps after this one may start.
	released bool
	// due is set from a call of Rerun until the attempt that answers it begins, and stale until that attempt ends.
	due, stale bool
}

// New returns a Sequence that tells say of each step's success or failure.
func New(steps []*Step, say func(format string, args ...any)) *Sequence {
	q := &Sequence{steps: steps, say: say, progress: map[*Step]*progress{}, changed: make(chan struct{})}
	for _, s := range steps {
		q.progress[s] = &progress{status: status.Step{Name: s.Name, State: status.Waiting}}
	}
	return q
}

// Run runs each step until it succeeds, and again after each Rerun. It returns nil when ctx ends.
func (q *Sequence) Run(ctx context.Context) error {
	var group sync.WaitGroup
	for _, s := range q.steps {
		group.Go(func() {
			blocks := func(earlier *Step) bool { return !q.progress[earlier].released }
			if !q.await(ctx, func() bool { return !slices.ContainsFunc(s.After, blocks) }) {
				return
			}
			if s.skipped() {
				q.update(s, func(p *progress) { p.released = true })
				return
			}
			q.runStep(ctx, s)
			for q.await(ctx, func() bool { return q.progress[s].due }) {
				q.runStep(ctx, s)
			}
		})
	}
	group.Wait()
	return nil
}

// AwaitDone waits until all steps are done at the same time. It returns false if ctx ends first.
func (q *Sequence) AwaitDone(ctx context.Context) bool {
	unfinished := func(s *Step) bool {
		p := q.progress[s]
		return !p.released || !s.skipped() && (p.status.State != status.Done || p.stale)
	}
	return q.await(ctx, func() bool { return !slices.ContainsFunc(q.steps, unfinished) })
}

// Rerun makes the steps of these names run again. A step that has yet to begin runs only once.
func (q *Sequence) Rerun(names ...string) {
	// All are marked at once, so that they keep their order.
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range q.steps {
		if slices.Contains(names, s.Name) {
			q.progress[s].due, q.progress[s].stale = true, true
		}
	}
	q.notify()
}

// RerunOn returns the names of the steps that must run again when these fields of the config change.
func (q *Sequence) RerunOn(changed ...field.Path) (names []string) {
	for _, s := range q.steps {
		if slices.ContainsFunc(s.RerunOn, func(path field.Path) bool { return slices.Contains(changed, path) }) {
			names = append(names, s.Name)
		}
	}
	return names
}

// runStep tries a step until it succeeds or ctx ends.
func (q *Sequence) runStep(ctx context.Context, s *Step) {
	start := time.Now()
	q.update(s, func(p *progress) { p.status.State = status.Running })
	var lastSaid string
	for failures := 0; q.awaitTurn(ctx, s); {
		err := s.Run(ctx)
		result := status.Step{Name: s.Name, State: status.Done, Took: time.Since(start), Attempts: failures + 1}
		if err == nil {
			q.say("ok    %s (%.1fs)", s.Name, result.Took.Seconds())
			q.endAttempt(s, result)
			return
		}
		if ctx.Err() != nil {
			return
		}
		pause := pollAfter(result.Took)
		if result.Took < s.Grace && !retry.IsPermanent(err) {
			result.State = status.Running
			slog.Debug("not yet", "step", s.Name, "cause", err)
		} else {
			failures++
			result.State, pause = status.Retrying, backoff.Delay(failures)
			if lastSaid != err.Error() {
				lastSaid = err.Error()
				q.say("FAIL  %s: %s", s.Name, lastSaid)
			}
		}
		result.Attempts, result.Error = failures, err.Error()
		q.endAttempt(s, result)
		paused, cancel := context.WithTimeout(ctx, pause)
		q.await(paused, func() bool { return q.progress[s].due })
		cancel()
	}
}

// awaitTurn waits until the steps that s needs have made an attempt since their own last Rerun.
func (q *Sequence) awaitTurn(ctx context.Context, s *Step) bool {
	goesFirst := func(other *Step) bool { return q.progress[other].stale && !other.skipped() && s.needs(other) }
	return q.await(ctx, func() bool {
		if slices.ContainsFunc(q.steps, goesFirst) {
			return false
		}
		q.progress[s].due = false
		return true
	})
}

func (q *Sequence) endAttempt(s *Step, result status.Step) {
	q.update(s, func(p *progress) {
		p.status, p.stale = result, p.due
		p.released = p.released || result.State == status.Done || s.NonBlocking && result.State == status.Retrying
	})
}

func (q *Sequence) update(s *Step, change func(*progress)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change(q.progress[s])
	q.notify()
}

func (q *Sequence) notify() {
	close(q.changed)
	q.changed = make(chan struct{})
}

// await waits until a condition holds, which it checks under the lock. It returns false if ctx ends first.
func (q *Sequence) await(ctx context.Context, holds func() bool) bool {
	for ctx.Err() == nil {
		q.mu.Lock()
		met, changed := holds(), q.changed
		q.mu.Unlock()
		if met {
			return true
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return false
}

// States returns how far each step is, except those that are skipped.
func (q *Sequence) States() []status.Step { return q.statesOf(q.steps) }

func (q *Sequence) statesOf(steps []*Step) (states []status.Step) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range steps {
		if !s.skipped() {
			states = append(states, q.progress[s].status)
		}
	}
	return states
}

// Problems names each step that is failing after its grace.
func (q *Sequence) Problems() (problems []string) {
	for _, state := range q.States() {
		if state.State == status.Retrying {
			problems = append(problems, fmt.Sprintf("%s: %s", state.Name, state.Error))
		}
	}
	return problems
}

// FirstUnfinished returns an error that names the first of steps that isn't done, which holds up the rest.
func (q *Sequence) FirstUnfinished(steps []*Step) error {
	for _, state := range q.statesOf(steps) {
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
