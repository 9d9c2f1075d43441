package image

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"unsafe"
)

// readBack checks spans against the device itself: the page cache would only
// repeat what it was told. Held stands in for the image's first bytes.
func (t *target) readBack(ctx context.Context, spans []span, held []byte, progress func(verified int64)) error {
	device, err := openUncached(t.path)
	if err != nil {
		return err
	}
	defer device.Close()
	return pipeline{
		count: len(spans),
		fill: func(ctx context.Context, p *piece) (err error) {
			s := spans[p.number]
			if err := t.wait(ctx, s.size); err != nil {
				return err
			}
			p.frame = resize(p.frame, s.size+3*blockSize)
			if p.data, err = readAligned(device, p.frame, t.offset+s.offset, s.size); err != nil {
				return fmt.Errorf("reading %s back at byte %d: %w", t.path, t.offset+s.offset, err)
			}
			if s.offset == 0 {
				copy(p.data, held)
			}
			return nil
		},
		work: func(p *piece) error {
			if s := spans[p.number]; sha256.Sum256(p.data) != s.hash {
				return fmt.Errorf("%s doesn't read back what was written in the %s from byte %d; the disk may be failing",
					t.path, Bytes(s.size), t.offset+s.offset)
			}
			return nil
		},
		finish: func(p *piece) error {
			progress(spans[p.number].offset + spans[p.number].size)
			return nil
		},
	}.run(ctx)
}

// readAligned returns size bytes from offset. Direct I/O wants whole blocks at
// aligned addresses, for which buffer must have three blocks to spare.
func readAligned(f *os.File, buffer []byte, offset, size int64) ([]byte, error) {
	lead := offset % blockSize
	skip := -uintptr(unsafe.Pointer(&buffer[0])) % blockSize
	buffer = buffer[skip:][:roundUp(lead+size)]
	if _, err := f.Seek(offset-lead, io.SeekStart); err != nil {
		return nil, err
	}
	if _, err := io.ReadAtLeast(f, buffer, int(lead+size)); err != nil {
		return nil, err
	}
	return buffer[lead:][:size], nil
}
