//go:build linux

package pid1

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"
)

// task is work that may hang in the kernel, where a context can't cancel it. PID 1 can only stop waiting for it.
type task chan error

func begin(work func() error) task {
	t := make(task, 1)
	go func() {
		// A panic would end PID 1, and the kernel with it, before the data partition is synced.
		defer func() {
			if cause := recover(); cause != nil {
				t <- fmt.Errorf("%v\n%s", cause, debug.Stack())
			}
		}()
		t <- work()
	}()
	return t
}

// wait returns the task's error, or a timeout. Call it only once.
func (t task) wait(limit time.Duration) error {
	select {
	case err := <-t:
		return err
	case <-time.After(limit):
		return fmt.Errorf("not done after %s", limit)
	}
}

// loop is a task that runs until it is stopped.
type loop struct {
	cancel context.CancelFunc
	task   task
}

func beginLoop(work func(context.Context) error) *loop {
	ctx, cancel := context.WithCancel(context.Background())
	return &loop{cancel, begin(func() error { return work(ctx) })}
}

// stop waits until the loop has ended, and returns its error. Call it only once. It does nothing for a nil loop.
func (l *loop) stop() error {
	if l == nil {
		return nil
	}
	l.cancel()
	return <-l.task
}
