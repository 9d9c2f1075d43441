package image

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"monok8s.io/monok8s/internal/retry"
)

// Profile says how hard a flash may drive a disk that others are using.
type Profile string

// The profiles. The empty one is Fast.
const (
	// Fast has no restraint.
	Fast Profile = "fast"
	// Balanced aims to keep the disk's sync latency within 3 times its idle value.
	Balanced Profile = "balanced"
	// Safe aims at 1.5 times.
	Safe Profile = "safe"
)

// Validate says why Flash would refuse p.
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
		// Even the least burst can double the sync that meets it, so few syncs may meet one.
		return &pacer{slack: 1.5, rest: 11, burst: leastBurst}, nil
	}
	return nil, fmt.Errorf("%q is not a flash profile; use fast, balanced or safe", string(p))
}

const (
	// leastBurst makes sure that a flash ends, however busy the disk is.
	leastBurst = 64 << 10
	// readBurst needs no tuning: any disk reads that much sooner than it syncs.
	readBurst   = 128 << 10
	longestRest = time.Second
	idleProbes  = 16
)

// pacer cuts a flash's I/O into bursts, and rests after each. Someone else's
// sync waits for the burst that it meets, so a burst and its flush may take
// only as long as that sync is allowed to. A nil pacer holds nothing back.
type pacer struct {
	// slack is that allowance in idle syncs, and rest is a rest's length in bursts.
	slack, rest float64

	mu      sync.Mutex
	allowed time.Duration
	burst   int
	owed    time.Duration
}

// calibrate times probe, which writes one block and flushes it.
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

// read hands each burst of buffer to do, with its place in buffer.
func (p *pacer) read(ctx context.Context, buffer []byte, do func(part []byte, at int64) error) error {
	if p == nil {
		return do(buffer, 0)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for at := 0; at < len(buffer); at += readBurst {
		if _, err := p.step(ctx, func() error { return do(buffer[at:min(at+readBurst, len(buffer))], int64(at)) }); err != nil {
			return err
		}
	}
	return nil
}

// write is like read, and flushes each burst: another's sync would otherwise pay for all that the disk has cached.
func (p *pacer) write(ctx context.Context, data []byte, do func(part []byte, at int64) error, flush func() error) error {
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
		// A short burst that was quick says nothing of a whole one.
		if late := took > p.allowed; late || len(part) == p.burst {
			p.burst = nextBurst(p.burst, late)
		}
		at += len(part)
	}
	return nil
}

// nextBurst shrinks so much faster than it grows that about one burst in ten is late.
func nextBurst(burst int, late bool) int {
	next := burst + max(burst/32, blockSize)
	if late {
		next = burst * 3 / 4
	}
	return min(max(next/blockSize*blockSize, leastBurst), batchSize)
}

// step rests for the last burst, and times the next.
func (p *pacer) step(ctx context.Context, burst func() error) (time.Duration, error) {
	// Timers are coarser than a quick disk's bursts.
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
