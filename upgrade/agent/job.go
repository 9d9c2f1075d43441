package agent

import (
	"context"
	"sync/atomic"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/upgrade"
)

// job runs Stage in the background, so that the agent can cancel it if the order is withdrawn.
type job struct {
	key      string
	cancel   context.CancelFunc
	progress atomic.Pointer[image.Progress]
	done     chan struct{}
	err      error // set before done is closed
}

func startJob(ctx context.Context, u upgrade.Updater, order upgrade.Order) *job {
	ctx, cancel := context.WithCancel(ctx)
	j := &job{key: order.Key, cancel: cancel, done: make(chan struct{})}
	j.progress.Store(&image.Progress{})
	go func() {
		defer close(j.done)
		defer cancel()
		j.err = u.Stage(ctx, order, func(p image.Progress) { j.progress.Store(&p) })
	}()
	return j
}

func (j *job) running() bool {
	select {
	case <-j.done:
		return false
	default:
		return true
	}
}

func (j *job) stop() {
	j.cancel()
	<-j.done
}
