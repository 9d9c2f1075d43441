package image

import (
	"context"
	"runtime"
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

// sparePieces hands the buffers of a flash's writing on to its reading back.
var sparePieces = sync.Pool{New: func() any { return new(piece) }}

// pipeline takes count pieces through three stages, with a bounded number under way.
type pipeline struct {
	count, depth int
	// fill, if any, runs in order, work in parallel, and finish in order on the caller's goroutine.
	fill   func(context.Context, *piece) error
	work   func(context.Context, *piece) error
	finish func(*piece) error
}

// depthFor returns how many pieces of at most that size may be under way: enough to keep the workers busy while
// a batch is written. Behind a pacer it is one, as someone else's sync also ends late if it finds no processor free.
func depthFor(largest int64, pace *pacer) int {
	if pace != nil {
		return 1
	}
	return int(min(max(16*longestCut/largest, 2), 16))
}

// run returns the error of the earliest piece that has one, once every stage has stopped.
func (p pipeline) run(ctx context.Context) error {
	free, queue := make(chan *piece, p.depth), make(chan *piece, p.depth)
	for range p.depth {
		spare := sparePieces.Get().(*piece)
		defer sparePieces.Put(spare)
		*spare = piece{frame: spare.frame, data: spare.data, result: make(chan error, 1)}
		free <- spare
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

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

// resize returns a buffer of the given size, with no promise about its content. A new one has room
// for any usual chunk and its alignment: that takes no memory until it is used, and growing would leave garbage.
func resize(buffer []byte, size int64) []byte {
	if int64(cap(buffer)) < size {
		return make([]byte, size, max(size, longestCut+2*blockSize))
	}
	return buffer[:size]
}
