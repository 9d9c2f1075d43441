// Package tasks runs all of the agent's background work. It runs failed work again, and reports each failure to the
// health registry under the task's name.
package tasks

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/status/health"
)

// healthyAfter is how long a task must run for its earlier failures to be forgotten.
const healthyAfter = 10 * time.Second

var defaultBackoff = retry.Backoff{First: time.Second, Max: 30 * time.Second}

// Runner owns the running tasks. Each name must be used by only one component.
type Runner struct {
	ctx    context.Context
	health *health.Registry

	mu      sync.Mutex
	running map[string]task
}

type task struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// New returns a Runner whose tasks stop when ctx ends. From then on it starts no new ones.
func New(ctx context.Context, registry *health.Registry) *Runner {
	return &Runner{ctx: ctx, health: registry, running: map[string]task{}}
}

// Start runs work until it returns nil, in place of any task of the same name.
// Work that returns an error is started again after a pause.
func (r *Runner) Start(name string, work func(context.Context) error) {
	r.Stop(name)
	r.launch(name, func(ctx context.Context) {
		for failures := 0; ; {
			started, cleared := time.Now(), make(chan struct{})
			healthy := time.AfterFunc(healthyAfter, func() {
				defer close(cleared)
				if failures > 0 {
					r.Report(name, nil)
				}
			})
			err := work(ctx)
			if !healthy.Stop() {
				<-cleared
			}
			if ctx.Err() != nil {
				return
			}
			r.Report(name, err)
			if time.Since(started) >= healthyAfter {
				failures = 0
			}
			failures++
			if err == nil || retry.Sleep(ctx, defaultBackoff.Delay(failures)) != nil {
				return
			}
		}
	})
}

// Loop is work that runs over and over, to keep something as it should be.
type Loop struct {
	Name string
	Run  func(context.Context) error
	// Every is the pause after a success. If it is zero, only Wake ends that pause.
	Every time.Duration
	// Wake, if set, ends any pause early.
	Wake <-chan struct{}
	// MinPause is the part of each pause that Wake can't end.
	MinPause time.Duration
	// Retry is the pause after a failure. The default grows from one second to thirty.
	Retry retry.Backoff
	// Grace is how long the runs must keep failing before that is reported. It is for work that needs a server which
	// is often away for a moment.
	Grace time.Duration
	// Downtime, if set, reports whether that server is away on purpose. The grace starts only after that.
	Downtime func() bool
	// StartNow makes the first run come at once, and not after a pause.
	StartNow bool
	// Failed is the error of a run that the caller has just made itself, if there was one.
	Failed error
}

// StartLoop runs a loop in place of any task of the same name.
func (r *Runner) StartLoop(loop Loop) {
	r.Stop(loop.Name)
	r.Report(loop.Name, loop.Failed)
	r.launch(loop.Name, func(ctx context.Context) {
		failures := 0
		if loop.Failed != nil {
			failures = 1
		}
		var failingSince time.Time
		for due := loop.StartNow; due || loop.pause(ctx, failures); due = false {
			if failures == 0 {
				failingSince = time.Now()
			}
			err := loop.Run(ctx)
			if ctx.Err() != nil {
				return
			}
			if err != nil && loop.Downtime != nil && loop.Downtime() {
				failingSince = time.Now()
			} else if err == nil || time.Since(failingSince) >= loop.Grace {
				r.Report(loop.Name, err)
			}
			failures++
			if err == nil {
				failures = 0
			}
		}
	})
}

// pause waits until the next run is due. It returns false if ctx has ended.
func (l Loop) pause(ctx context.Context, failures int) bool {
	var due <-chan time.Time
	if failures > 0 {
		due = time.After(cmp.Or(l.Retry, defaultBackoff).Delay(failures))
	} else if l.Every > 0 {
		due = time.After(l.Every)
	}
	if retry.Sleep(ctx, l.MinPause) != nil {
		return false
	}
	select {
	case <-ctx.Done():
	case <-l.Wake:
	case <-due:
	}
	return ctx.Err() == nil
}

// Report records a result in the health registry, and logs a failure that is new.
// A task calls it for a failure that doesn't end the task.
func (r *Runner) Report(name string, err error) {
	if r.health.Set(name, err) && err != nil {
		slog.Error("background work failed", "what", name, "cause", err)
	}
}

func (r *Runner) launch(name string, run func(context.Context)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan struct{})
	r.running[name] = task{cancel, done}
	go func() {
		defer close(done)
		defer cancel()
		run(ctx)
	}()
}

// Stop ends a task, if there is one of that name, waits for it, and forgets its failure.
func (r *Runner) Stop(name string) {
	r.mu.Lock()
	t, found := r.running[name]
	r.mu.Unlock()
	if found {
		t.cancel()
		<-t.done
	}
	r.health.Set(name, nil)
}

// Wait waits for every task to return, once the Runner's context has ended. It gives up after the timeout, and
// returns the names of the tasks that are still running.
func (r *Runner) Wait(timeout time.Duration) (stuck []string) {
	<-r.ctx.Done()
	r.mu.Lock()
	running := maps.Clone(r.running)
	r.mu.Unlock()
	limit, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	for _, name := range slices.Sorted(maps.Keys(running)) {
		select {
		case <-running[name].done:
		case <-limit.Done():
		}
		select {
		case <-running[name].done:
		default:
			stuck = append(stuck, name)
		}
	}
	return stuck
}
