package agent

import (
	"context"
	"fmt"
	"sync/atomic"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/status"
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

// startJob stages a release. While that waits for the release's server, report has been given the reason.
func startJob(ctx context.Context, u upgrade.Updater, order upgrade.Order, pauses retry.Backoff,
	report func(error)) *job {
	ctx, cancel := context.WithCancel(ctx)
	j := &job{key: order.Key, cancel: cancel, done: make(chan struct{})}
	j.progress.Store(&image.Progress{})
	go func() {
		defer close(j.done)
		defer cancel()
		defer report(nil)
		j.err = pauses.Do(ctx, func() error {
			err := u.Stage(ctx, order, func(p image.Progress) {
				j.progress.Store(&p)
				report(nil)
			})
			if ctx.Err() != nil || !order.AwaitsServerAfter(err) {
				return retry.Permanent(err)
			}
			waiting := awaitingServer(order, err)
			report(waiting)
			return waiting
		})
	}()
	return j
}

func awaitingServer(order upgrade.Order, cause error) status.Fault {
	return status.Fault{
		Area: status.AreaUpgrade, Warning: true,
		Detail: fmt.Sprintf("the download of %s waits for its server: %s", order.Version, upgrade.ReasonOf(cause)),
		Advice: "the node keeps trying; to end that, correct or delete the OSUpgrade",
	}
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
