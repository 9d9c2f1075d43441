//go:build linux

package node

import (
	"context"
	"sync"
)

// tasks are named pieces of background work, of which each can be replaced. Only one step may use a name.
type tasks struct {
	mu      sync.Mutex
	stops   map[string]func()
	running sync.WaitGroup
}

// start ends the task of that name, if there is one, and then runs work until ctx ends.
func (t *tasks) start(ctx context.Context, name string, work func(context.Context)) {
	t.stop(name)
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stops == nil {
		t.stops = map[string]func(){}
	}
	t.stops[name] = func() { cancel(); <-done }
	t.running.Go(func() {
		defer close(done)
		work(ctx)
	})
}

// keep is start for work that is to run again if it fails.
func (t *tasks) keep(ctx context.Context, name string, work func(context.Context) error) {
	t.start(ctx, name, func(ctx context.Context) { persist(ctx, name, func() error { return work(ctx) }) })
}

func (t *tasks) stop(name string) {
	t.mu.Lock()
	stop := t.stops[name]
	t.mu.Unlock()
	if stop != nil {
		stop()
	}
}

func (t *tasks) wait() { t.running.Wait() }
