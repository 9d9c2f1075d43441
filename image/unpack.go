package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/zstd"

	"monok8s.io/monok8s/internal/text"
)

// unpack calls deliver with each chunk from first on, in order, once its hash has matched. It takes chunks from local
// if it can, and otherwise from src.
func unpack(
	ctx context.Context, src *source, x index, first int, local *localCopies, deliver func(*piece) error,
) error {
	// The cap limit stops a frame that holds more than the index says.
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(workers()), zstd.IgnoreChecksum(true),
		zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxWindow(2*maxChunkSize))
	if err != nil {
		return err
	}
	defer decoder.Close()
	var until int64
	return pipeline{
		first: first, count: len(x.chunks), depth: depthFor(x.largestChunk(), local.pace),
		fill: func(ctx context.Context, p *piece) error {
			c := x.chunks[p.number]
			p.data = resize(p.data, c.size)
			at, found := local.read(ctx, p.number, c.span, p.data)
			if p.reused, p.inPlace = found && !at.fetch, found && at.inPlace; p.reused {
				return nil
			}
			if until < c.frameEnd() {
				until = local.endOfRequest(x.chunks, p.number)
			}
			p.frame = resize(p.frame, c.frameSize)
			r := src.reader(ctx, c.frameOffset, until)
			if _, err := io.ReadFull(r, p.frame); err != nil {
				return r.explain(checkLength(r.offset, x.fileSize()))
			}
			p.sum = src.saveSum(c.frameEnd())
			return nil
		},
		work: func(_ context.Context, p *piece) error {
			switch c := x.chunks[p.number]; {
			case p.reused:
			case src.unpacked:
				copy(p.data, p.frame)
				if sha256.Sum256(p.data) != c.hash {
					return src.contentError(fmt.Errorf("chunk %d of %d doesn't match its checksum in the index",
						p.number+1, len(x.chunks)))
				}
			case !c.decode(decoder, p.frame, p.data):
				return src.contentError(fmt.Errorf("the file is damaged: "+
					"chunk %d of %d, at byte %d, doesn't match its checksum in the index; copy or upload it again",
					p.number+1, len(x.chunks), c.frameOffset))
			}
			return nil
		},
		finish: deliver,
	}.run(ctx)
}

// decode fills data from frame, and reports whether both are what the index says.
func (c chunk) decode(decoder *zstd.Decoder, frame, data []byte) bool {
	if crc32.Checksum(frame, castagnoli) != c.frameCRC {
		return false
	}
	out, err := decoder.DecodeAll(frame, data[:0:len(data)])
	if err != nil || len(out) != len(data) {
		return false
	}
	if &out[0] != &data[0] {
		copy(data, out)
	}
	return sha256.Sum256(data) == c.hash
}

// maxPlainWindow is what the zstd command accepts without --memory.
const maxPlainWindow = 128 << 20

// plainSize returns what a plain file's first frame says it holds, or 0.
func plainSize(start []byte) int64 {
	var header zstd.Header
	if header.Decode(start) != nil {
		return 0
	}
	return int64(min(header.FrameContentSize, toEnd))
}

// unpackPlain calls deliver with the content of a plain zstd file. start is the part that has been read already.
func unpackPlain(ctx context.Context, src *source, start []byte, deliver func(span, []byte) error) error {
	r := src.reader(ctx, int64(len(start)), toEnd)
	// With more concurrency, the decoder could still be reading after it is closed.
	decoder, err := zstd.NewReader(io.MultiReader(bytes.NewReader(start), r),
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxPlainWindow))
	if err != nil {
		return err
	}
	defer decoder.Close()
	var data bytes.Buffer
	for offset := int64(0); ; offset += int64(data.Len()) {
		data.Reset()
		_, err := data.ReadFrom(io.LimitReader(decoder, longestCut))
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF):
			return r.explain(fmt.Errorf("the file is %w after %d bytes; copy or upload it again", errCutOff, r.offset))
		case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
			return r.explain(fmt.Errorf("the file needs more than %s of memory to decompress; use 'ctl image pack'",
				text.Bytes(maxPlainWindow)))
		case err != nil || r.failure != nil:
			return r.explain(fmt.Errorf("the file is damaged: %w", err))
		case data.Len() == 0 && offset == 0:
			return r.explain(errors.New("not a release: it is zstd with nothing inside"))
		case data.Len() == 0:
			return nil
		}
		if err := deliver(span{offset, int64(data.Len()), sha256.Sum256(data.Bytes())}, data.Bytes()); err != nil {
			return err
		}
	}
}
