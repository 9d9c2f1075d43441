package image

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/text"
)

// The format's limits. They bound a reader's memory, whatever an index claims.
const (
	maxChunkSize = 4 << 20
	maxImageSize = 64 << 30
)

// entrySize is what one chunk takes in the index.
const entrySize = 3*4 + sha256.Size

// span is a run of the image's bytes, with their hash.
type span struct {
	offset, size int64
	hash         [sha256.Size]byte
}

func (s span) end() int64 { return s.offset + s.size }

// chunk is a span and the zstd frame that holds it.
type chunk struct {
	span
	frameOffset, frameSize int64
	// frameCRC detects flipped bits that decode to the same content, but would change the file's checksum.
	frameCRC uint32
}

func (c chunk) frameEnd() int64 { return c.frameOffset + c.frameSize }

// index is the signed part of a release. It has at least one chunk.
type index struct {
	manifest manifest.Manifest
	chunks   []chunk
}

func (x index) imageSize() int64 { return x.chunks[len(x.chunks)-1].end() }

func (x index) fileSize() int64 { return x.chunks[len(x.chunks)-1].frameEnd() }

func (x index) largestChunk() (size int64) {
	for _, c := range x.chunks {
		size = max(size, c.size)
	}
	return size
}

// encode stores only sizes and no offsets, so that chunks can't overlap or leave holes.
func (x index) encode() ([]byte, error) {
	manifest, err := encodeManifest(x.manifest)
	if err != nil {
		return nil, err
	}
	out := appendField(nil, manifest)
	for _, c := range x.chunks {
		out = le.AppendUint32(out, uint32(c.size))
		out = le.AppendUint32(out, uint32(c.frameSize))
		out = le.AppendUint32(out, c.frameCRC)
		out = append(out, c.hash[:]...)
	}
	return out, nil
}

// decodeIndex reads an index whose first frame is at frameOffset in the file.
func decodeIndex(body []byte, frameOffset int64) (index, error) {
	if len(body) < 4 || int64(le.Uint32(body)) > int64(len(body)-4) {
		return index{}, errors.New("the index is invalid: its manifest runs past its end")
	}
	split := 4 + le.Uint32(body)
	manifest, err := decodeManifest(body[4:split])
	if err != nil {
		return index{}, err
	}
	entries := body[split:]
	if len(entries) == 0 || len(entries)%entrySize != 0 {
		return index{}, errors.New("the index is invalid: its list of chunks is empty or uneven")
	}
	x := index{manifest, make([]chunk, len(entries)/entrySize)}
	var offset int64
	for i := range x.chunks {
		entry := entries[i*entrySize:][:entrySize]
		c := chunk{
			span:        span{offset, int64(le.Uint32(entry)), [sha256.Size]byte(entry[12:])},
			frameOffset: frameOffset,
			frameSize:   int64(le.Uint32(entry[4:])),
			frameCRC:    le.Uint32(entry[8:]),
		}
		if err := c.checkSizes(i == len(x.chunks)-1); err != nil {
			return index{}, fmt.Errorf("the index is invalid: chunk %d %w", i+1, err)
		}
		x.chunks[i] = c
		offset, frameOffset = offset+c.size, c.frameEnd()
	}
	return x, nil
}

func (c chunk) checkSizes(last bool) error {
	switch {
	case c.size == 0 || c.size > maxChunkSize:
		return fmt.Errorf("claims %d bytes, and the format allows 1 to %d", c.size, maxChunkSize)
	case c.size%blockSize != 0 && !last:
		return errors.New("doesn't end on a 4 KiB boundary")
	case c.frameSize == 0 || c.frameSize > c.size+c.size/128+1024:
		// zstd stores incompressible data as it is, with far less overhead than this.
		return fmt.Errorf("claims a frame of %d bytes for %d of content", c.frameSize, c.size)
	case c.end() > maxImageSize:
		return fmt.Errorf("ends past the format's limit of %s", text.Bytes(maxImageSize))
	}
	return nil
}
