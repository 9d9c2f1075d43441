package image

import (
	"bufio"
	"cmp"
	"compress/flate"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/text"
)

// A delta's reads are small and mostly in order, so they go through a cache of this many pages.
const (
	pageSize    = 32 << 10
	cachedPages = 64
)

// patchBase reads the image that a patch applies to, followed by its unpacked layers.
type patchBase struct {
	disk         diskReader
	offset, size int64

	layers  []layer
	tempDir string
	// unpacked has no name, so that a power cut leaves nothing behind. It is nil until it is needed.
	unpacked     *os.File
	unpackedSize int64

	cache [cachedPages]page
}

type page struct {
	offset       int64
	data, buffer []byte
}

var errOutsideBase = errors.New("it refers to data outside its base")

// findBase returns the first of o.Reuse that looks like the plan's base.
func findBase(ctx context.Context, o FlashOptions, p *plan, local *localCopies) (*patchBase, error) {
	for _, extent := range o.Reuse {
		if o.isDest(extent) {
			continue
		}
		file, size, err := local.open(extent.Path)
		if err != nil || size-extent.Offset < p.BaseSize {
			continue
		}
		b := &patchBase{
			disk: diskReader{file, local.pace}, offset: extent.Offset, size: p.BaseSize,
			layers: p.baseLayers, tempDir: cmp.Or(o.TempDir, os.TempDir()),
		}
		got, err := sample(b.size, func(p []byte, offset int64) error { return b.read(ctx, p, offset) })
		if err == nil && got == p.BaseSample {
			return b, nil
		}
	}
	return nil, errors.New("it is for another base")
}

// readChunk returns bytes of the image, which lie in *buffer. Unlike read, it may be called concurrently.
func (b *patchBase) readChunk(ctx context.Context, buffer *[]byte, offset, size int64) ([]byte, error) {
	if offset < 0 || offset > b.size-size {
		return nil, errOutsideBase
	}
	return b.disk.read(ctx, buffer, b.offset+offset, size)
}

func (b *patchBase) read(ctx context.Context, p []byte, offset int64) error {
	for len(p) > 0 {
		page, err := b.pageAt(ctx, offset)
		if err != nil {
			return err
		}
		n := copy(p, page.data[offset-page.offset:])
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

func (b *patchBase) pageAt(ctx context.Context, offset int64) (*page, error) {
	// The file holds the bytes from start up to end, at fileOffset.
	file, fileOffset, start, end := b.disk, b.offset, int64(0), b.size
	if offset >= b.size {
		if err := b.unpackLayers(ctx); err != nil {
			return nil, fmt.Errorf("unpacking its base's layers: %w", err)
		}
		file.file, fileOffset, start, end = b.unpacked, 0, b.size, b.size+b.unpackedSize
	}
	if offset < start || offset >= end {
		return nil, errOutsideBase
	}
	offset -= (offset - start) % pageSize
	p := &b.cache[offset/pageSize%cachedPages]
	if p.data != nil && p.offset == offset {
		return p, nil
	}
	if p.buffer == nil {
		p.buffer = make([]byte, pageSize+2*blockSize)
	}
	data, err := file.read(ctx, &p.buffer, fileOffset+offset-start, min(pageSize, end-offset))
	if err != nil {
		data = nil
	}
	p.offset, p.data = offset, data
	return p, err
}

// unpackLayers writes the layers to a temporary file, at the pace of the flash.
func (b *patchBase) unpackLayers(ctx context.Context) (err error) {
	if b.unpacked != nil {
		return nil
	}
	var size int64
	for _, l := range b.layers {
		size += l.PlainSize
	}
	if size > durable.Room(b.tempDir)/2 {
		return fmt.Errorf("they take %s, which is more than half of the room in %s", text.Bytes(size), b.tempDir)
	}
	if b.unpacked, err = os.CreateTemp(b.tempDir, ".layers-*"); err != nil {
		return err
	}
	if err := os.Remove(b.unpacked.Name()); err != nil {
		return err
	}
	out, local := diskWriter{file: b.unpacked, pace: b.disk.pace}, localCopies{pace: b.disk.pace}
	buffer := make([]byte, pageSize)
	for _, l := range b.layers {
		packed := &extentReader{ctx, &local, b.disk.file, b.offset + l.Offset, b.offset + l.End()}
		plain := flate.NewReader(bufio.NewReaderSize(packed, longestCut))
		for end := b.unpackedSize + l.PlainSize; b.unpackedSize < end; {
			n, err := io.ReadFull(plain, buffer[:min(pageSize, end-b.unpackedSize)])
			if err := cmp.Or(err, ctx.Err(), out.write(ctx, buffer[:n], b.unpackedSize)); err != nil {
				return err
			}
			b.unpackedSize += int64(n)
		}
	}
	return out.drain(ctx)
}

func (b *patchBase) close() {
	if b != nil && b.unpacked != nil {
		b.unpacked.Close()
	}
}
