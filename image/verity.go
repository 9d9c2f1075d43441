package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"monok8s.io/monok8s/image/manifest"
)

// TreeSize returns the size of the dm-verity tree for data of a given size.
func TreeSize(dataSize int64) (total int64) {
	for size := dataSize; size > blockSize; total += size {
		size = levelOver(size)
	}
	return total
}

func levelOver(size int64) int64 { return roundUp(size / blockSize * sha256.Size) }

// maxLeaves limits the memory for the leaves. It is enough for a slot of 2 GiB.
const maxLeaves = 16 << 20

// leaves are the last level of a slot's verity tree, and nearly all of it: a hash of each block of data. They don't
// compress, and a file that grows moves them by less than a block, so they can't be reused. A flash computes them
// instead. A nil *leaves holds nothing.
type leaves struct {
	// offset is where the leaves start in the image.
	offset, dataSize int64
	salt, hashes     []byte
	whole            chan struct{}
}

func newLeaves(v *manifest.Verity) *leaves {
	if v == nil || v.DataSize <= blockSize || v.DataSize%blockSize != 0 || levelOver(v.DataSize) > maxLeaves {
		return nil
	}
	salt, _ := hex.DecodeString(v.Salt) // With a wrong one no chunk matches, and each is fetched.
	size := levelOver(v.DataSize)
	return &leaves{
		offset: v.DataSize + TreeSize(v.DataSize) - size, dataSize: v.DataSize,
		salt: salt, hashes: make([]byte, size), whole: make(chan struct{}),
	}
}

func (l *leaves) hold(s span) bool {
	return l != nil && s.offset >= l.offset && s.end() <= l.offset+int64(len(l.hashes))
}

// add hashes the blocks of a chunk. Call it with each chunk of the image, in order.
func (l *leaves) add(s span, data []byte) {
	if l == nil || s.offset >= l.dataSize {
		return
	}
	h := sha256.New()
	for at := s.offset; at+blockSize <= min(s.end(), l.dataSize); at += blockSize {
		h.Reset()
		h.Write(l.salt)
		h.Write(data[at-s.offset:][:blockSize])
		h.Sum(l.hashes[at/blockSize*sha256.Size:][:0])
	}
	if s.end() >= l.dataSize {
		close(l.whole)
	}
}

// read returns a span of the leaves, once all data has been added.
func (l *leaves) read(ctx context.Context, s span) ([]byte, error) {
	select {
	case <-l.whole:
		return l.hashes[s.offset-l.offset:][:s.size], nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
