//go:build linux

package pid1

import (
	"fmt"
	"time"
)

// task is work that may hang in the kernel, where no context reaches it. All
// that PID 1 can do is stop waiting.
type task chan error

func begin(work func() error) task {
	t := make(task, 1)
	go func() { t <- work() }()
	return t
}

// wait may be called once.
func (t task) wait(limit time.Duration) error {
	select {
	case err := <-t:
		return err
	case <-time.After(limit):
		return fmt.Errorf("not done after %s", limit)
	}
}
