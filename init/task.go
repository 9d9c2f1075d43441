//go:build linux

package pid1

import (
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
