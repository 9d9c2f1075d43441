package image

import (
	"context"
	"os"
	"unsafe"
)

// A flash bypasses the page cache. That saves a copy, evicts none of the workloads' pages, and lets a pacer measure
// the disk's own latency.

// aligned returns size bytes of *buffer, which it may replace, at an address fit for direct I/O.
func aligned(buffer *[]byte, size int64) []byte {
	*buffer = resize(*buffer, size+blockSize)
	skip := -uintptr(unsafe.Pointer(unsafe.SliceData(*buffer))) % blockSize
	return (*buffer)[skip:][:size]
}

// diskReader reads from the disk itself, and not from the page cache.
type diskReader struct {
	file *os.File
	pace *pacer
}

// read returns size bytes from offset, which lie in *buffer.
func (r diskReader) read(ctx context.Context, buffer *[]byte, offset, size int64) ([]byte, error) {
	lead := offset % blockSize
	blocks := aligned(buffer, roundUp(lead+size))
	return blocks[lead:][:size], r.pace.read(ctx, blocks, func(part []byte, at int64) error {
		n, err := r.file.ReadAt(part, offset-lead+at)
		if at+int64(n) >= lead+size {
			return nil // The file may end within the last block.
		}
		return err
	})
}

// diskWriter batches consecutive writes, because each direct write waits for the disk.
type diskWriter struct {
	file   *os.File
	pace   *pacer
	direct bool
	// batch is the data that has yet to be written at offset.
	batch  []byte
	offset int64
}

const batchSize = 2 << 20

// write may buffer data until the next flush.
func (w *diskWriter) write(ctx context.Context, data []byte, offset int64) error {
	if w.batch == nil {
		w.batch = aligned(new([]byte), batchSize)[:0]
	}
	for len(data) > 0 {
		if len(w.batch) == batchSize || offset != w.offset+int64(len(w.batch)) {
			if err := w.drain(ctx); err != nil {
				return err
			}
			w.offset = offset
		}
		n := min(len(data), batchSize-len(w.batch))
		w.batch, data, offset = append(w.batch, data[:n]...), data[n:], offset+int64(n)
	}
	return nil
}

// drain writes the batch. If that fails, the batch is kept.
func (w *diskWriter) drain(ctx context.Context) error {
	if len(w.batch) == 0 {
		return nil
	}
	err := w.pace.write(ctx, w.batch, func(part []byte, at int64) error {
		if whole := (w.offset+at)%blockSize == 0 && len(part)%blockSize == 0; whole != w.direct {
			w.direct = whole
			setDirect(w.file, whole)
		}
		_, err := w.file.WriteAt(part, w.offset+at)
		return err
	}, func() error { return syncData(w.file) })
	if err == nil {
		w.batch, w.offset = w.batch[:0], w.offset+int64(len(w.batch))
	}
	return err
}

// flush returns once everything that was written is on the disk.
func (w *diskWriter) flush(ctx context.Context) error {
	if err := w.drain(ctx); err != nil {
		return err
	}
	return w.file.Sync()
}
