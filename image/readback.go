package image

import (
	"context"
	"crypto/sha256"
	"fmt"

	"monok8s.io/monok8s/internal/text"
)

// readBack checks spans against the device itself, because the page cache would only return what was written to it.
// held replaces the image's first bytes, which may not be written yet.
func (t *target) readBack(ctx context.Context, spans []span, held []byte, progress func(verified int64)) error {
	file, err := openUncached(t.path)
	if err != nil {
		return err
	}
	defer file.Close()
	device, runs := diskReader{file, t.out.pace}, runsOf(spans)
	var largest int64
	for _, run := range runs {
		largest = max(largest, run[len(run)-1].end()-run[0].offset)
	}
	return pipeline{
		count: len(runs), depth: depthFor(largest, t.out.pace),
		// Reading in parallel keeps the disk's queue filled.
		work: func(ctx context.Context, p *piece) error {
			run := runs[p.number]
			start := run[0].offset
			data, err := device.read(ctx, &p.data, t.offset+start, run[len(run)-1].end()-start)
			if err != nil {
				return fmt.Errorf("reading %s back at byte %d: %w", t.path, t.offset+start, err)
			}
			if start == 0 {
				copy(data, held)
			}
			for _, s := range run {
				if sha256.Sum256(data[s.offset-start:][:s.size]) != s.hash {
					return fmt.Errorf("%s doesn't read back what was written in the %s from byte %d; the disk may be failing",
						t.path, text.Bytes(s.size), t.offset+s.offset)
				}
			}
			return nil
		},
		finish: func(p *piece) error {
			run := runs[p.number]
			progress(run[len(run)-1].end())
			return nil
		},
	}.run(ctx)
}

// runsOf joins spans into reads that fit a piece's buffer.
func runsOf(spans []span) (runs [][]span) {
	first := 0
	for i := range spans {
		if i == len(spans)-1 || spans[i+1].end()-spans[first].offset > longestCut {
			runs, first = append(runs, spans[first:i+1]), i+1
		}
	}
	return runs
}
