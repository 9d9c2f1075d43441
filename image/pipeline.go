package image

import (
	"context"
	"runtime"
	"sync"
)

// workers returns how many goroutines compress or decompress. Each costs memory, and eight are faster than any disk.
func workers() int { return min(runtime.GOMAXPROCS(0), 8) }

// piece is one chunk in a pipeline. Its buffers are reused.
type piece struct {
	number      int
	frame, data []byte
	// reused is set when data came from a local copy, and there is no frame.
	reused bool
	// inPlace is set when the destination already has data at the right offset.
	inPlace bool
	// sum is the saved state of the file's checksum after frame, if that is kept.
	sum    string
	result chan error
}

// sparePieces lets the read-back reuse the buffers of the write.
var sparePieces = sync.Pool{New: func() any { return new(piece) }}

// pipeline passes the pieces from first up to count through three stages, with at most depth of them in flight.
type pipeline struct {
	first, count, depth int
	// fill, if any, runs in order, work in parallel, and finish in order on the caller's goroutine.
	fill   func(context.Context, *piece) error
	work   func(context.Context, *piece) error
	finish func(*piece) error
}

// maxDepth bounds the buffers of a flash, which are the largest part of its heap. Each piece in flight has two.
const maxDepth = 12

// depthFor returns how many pieces of at most that size may be in flight: enough to keep the workers busy while a
// batch is written. With a pacer it is one, because a busy processor also delays other programs' syncs.
func depthFor(largest int64, pace *pacer) int {
	if pace != nil {
		return 1
	}
	return int(min(max(maxDepth*longestCut/largest, 2), maxDepth))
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
		for number := p.first; number < p.count; number++ {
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

// resize returns a buffer of the given size, with undefined content. A new buffer is large enough for any usual chunk
// and its alignment. That takes no memory until it is used, and growing it later would leave garbage.
func resize(buffer []byte, size int64) []byte {
	if int64(cap(buffer)) < size {
		return make([]byte, size, max(size, longestCut+2*blockSize))
	}
	return buffer[:size]
}
