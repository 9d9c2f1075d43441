package image

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"monok8s.io/monok8s/internal/retry"
)

// Profile says how much of a shared disk's time a flash may use.
type Profile string

// The profiles. The empty one is Fast.
const (
	// Fast has no limit.
	Fast Profile = "fast"
	// Balanced aims to keep the disk's sync latency within 3 times its idle value.
	Balanced Profile = "balanced"
	// Safe aims at 1.5 times.
	Safe Profile = "safe"
)

// Validate returns an error if Flash would refuse p.
func (p Profile) Validate() error {
	_, err := p.pacer()
	return err
}

// pacer returns nil for Fast.
func (p Profile) pacer() (*pacer, error) {
	switch p {
	case Fast, "":
		return nil, nil
	case Balanced:
		return &pacer{slack: 3, rest: 1, burst: leastBurst}, nil
	case Safe:
		// Even the smallest burst can double the latency of a concurrent sync, so rest long enough that few syncs
		// overlap one.
		return &pacer{slack: 1.5, rest: 11, burst: leastBurst}, nil
	}
	return nil, fmt.Errorf("%q is not a flash profile; use fast, balanced or safe", string(p))
}

const (
	// leastBurst is the smallest burst. It ensures that a flash ends, however busy the disk is.
	leastBurst = 64 << 10
	// readBurst is fixed, because any disk reads that much faster than it syncs.
	readBurst   = 128 << 10
	longestRest = time.Second
	idleProbes  = 16
)

// pacer splits a flash's I/O into bursts, and rests after each. Another program's sync waits for the current burst, so
// a burst and its flush may take only as long as that sync is allowed to. A nil pacer doesn't limit anything.
type pacer struct {
	// slack is that allowance, as a multiple of an idle sync. rest is the length of a rest, as a multiple of its
	// burst.
	slack, rest float64

	mu      sync.Mutex
	allowed time.Duration
	burst   int
	owed    time.Duration
}

// calibrate measures the latency of probe, which writes one block and flushes it.
func (p *pacer) calibrate(ctx context.Context, probe func() error) error {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	times := make([]time.Duration, idleProbes)
	for i := range times {
		var err error
		if times[i], err = p.step(ctx, probe); err != nil {
			return err
		}
	}
	slices.Sort(times)
	p.allowed = time.Duration(p.slack * float64(times[idleProbes*3/4]))
	return nil
}

// read calls do with each burst of buffer, and its offset in buffer.
func (p *pacer) read(ctx context.Context, buffer []byte, do func(part []byte, at int64) error) error {
	if p == nil {
		return do(buffer, 0)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for at := 0; at < len(buffer); at += readBurst {
		if _, err := p.step(ctx, func() error {
			return do(buffer[at:min(at+readBurst, len(buffer))], int64(at))
		}); err != nil {
			return err
		}
	}
	return nil
}

// write is like read, but flushes each burst. Otherwise another program's sync would have to wait for all that the
// disk has cached.
func (p *pacer) write(ctx context.Context, data []byte, do func(part []byte, at int64) error,
	flush func() error) error {
	if p == nil {
		return do(data, 0)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for at := 0; at < len(data); {
		part := data[at:min(at+p.burst, len(data))]
		took, err := p.step(ctx, func() error {
			if err := do(part, int64(at)); err != nil {
				return err
			}
			return flush()
		})
		if err != nil {
			return err
		}
		// A short burst that was fast says nothing about a full one.
		if late := took > p.allowed; late || len(part) == p.burst {
			p.burst = nextBurst(p.burst, late)
		}
		at += len(part)
	}
	return nil
}

// nextBurst returns the size of the next burst. It shrinks much faster than it grows, so that about one burst in ten
// is late.
func nextBurst(burst int, late bool) int {
	next := burst + max(burst/32, blockSize)
	if late {
		next = burst * 3 / 4
	}
	return min(max(next/blockSize*blockSize, leastBurst), batchSize)
}

// step rests after the last burst, and then runs and times the next.
func (p *pacer) step(ctx context.Context, burst func() error) (time.Duration, error) {
	// Timers are coarser than the bursts of a fast disk.
	if p.owed >= time.Millisecond {
		start := time.Now()
		if err := retry.Sleep(ctx, min(p.owed, longestRest)); err != nil {
			return 0, err
		}
		p.owed = max(min(p.owed, longestRest)-time.Since(start), -time.Millisecond)
	}
	start := time.Now()
	err := burst()
	took := time.Since(start)
	p.owed += time.Duration(p.rest * float64(took))
	return took, err
}
