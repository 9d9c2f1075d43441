package election

import (
	"context"
	"time"
)

// term is one call of lead. Its timer ends it even while a renewal hangs.
type term struct {
	expiry *time.Timer
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
}

func startTerm(ctx context.Context, left time.Duration, lead func(context.Context) error) *term {
	ctx, cancel := context.WithCancel(ctx)
	t := &term{expiry: time.AfterFunc(left, cancel), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		if err := lead(ctx); ctx.Err() == nil {
			t.err = err
		}
	}()
	return t
}

func (t *term) over() bool {
	if t == nil {
		return false
	}
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

func (t *term) end() error {
	t.expiry.Stop()
	t.cancel()
	<-t.done
	return t.err
}
