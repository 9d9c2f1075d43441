package image

import (
	"context"
	"runtime"
	"slices"
	"sync"
)

// workers is capped because each one costs memory, and disks are slower than eight.
func workers() int { return min(runtime.GOMAXPROCS(0), 8) }

// piece is one chunk on its way through a pipeline. Its buffers are used again.
type piece struct {
	number      int
	frame, data []byte
	// reused is set when data came from a local copy, and there is no frame.
	reused bool
	// settled is set when the destination has data in its place already.
	settled bool
	// sum is the saved state of the file's checksum after frame, if that is kept.
	sum    string
	result chan error
}

// pipeline takes count pieces through three stages, with a bounded number under way.
type pipeline struct {
	count, depth int
	// fill, if any, runs in order, work in parallel, and finish in order on the caller's goroutine.
	fill   func(context.Context, *piece) error
	work   func(context.Context, *piece) error
	finish func(*piece) error
}

// depthFor returns how many pieces of at most that size may be under way: enough to keep the workers busy while
// a batch is written. Behind a pacer they would only wait, and a power cut would have them all fetched again.
func depthFor(largest int64, pace *pacer) int {
	most := int64(16)
	if pace != nil {
		most = 4
	}
	return int(min(max(16*longestCut/largest, 2), most))
}

// run returns the error of the earliest piece that has one, once every stage has stopped.
func (p pipeline) run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	free, queue := make(chan *piece, p.depth), make(chan *piece, p.depth)
	for range p.depth {
		free <- &piece{result: make(chan error, 1)}
	}
	running.Go(func() {
		defer close(queue)
		for number := range p.count {
			var next *piece
			select {
			case next = <-free:
			case <-ctx.Done():
				return
			}
			next.number = number
			queue <- next
			if p.fill != nil {
				if err := p.fill(ctx, next); err != nil {
					next.result <- err
					return
				}
			}
			running.Go(func() { next.result <- p.work(ctx, next) })
		}
	})
	for next := range queue {
		if err := <-next.result; err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := p.finish(next); err != nil {
			return err
		}
		free <- next
	}
	return ctx.Err()
}

// resize returns a buffer of the given size, with no promise about its content.
func resize(buffer []byte, size int64) []byte {
	return slices.Grow(buffer[:0], int(size))[:size]
}
