package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// TreeSize returns the size of the dm-verity tree for data of a given size.
func TreeSize(dataSize int64) (total int64) {
	for size := dataSize; size > blockSize; total += size {
		size = levelOver(size)
	}
	return total
}

func levelOver(size int64) int64 { return roundUp(size / blockSize * sha256.Size) }

// maxLeaves limits the memory for the last level of a tree, which is nearly all of it. It is enough for a slot of 2 GiB.
const maxLeaves = 16 << 20

// verityTree computes a slot's verity tree from the data before it. The hashes don't compress, and a file that grows
// moves them by less than a block, so they can't be reused. A nil *verityTree holds nothing.
type verityTree struct {
	// offset is where the data ends and the tree starts, and lastChunk where the last chunk with data starts.
	offset, lastChunk int64
	salt, hashes      []byte
	// nearlyWhole is closed once the data before lastChunk has been added, and whole once all of it has.
	nearlyWhole, whole chan struct{}
}

// newVerityTree returns nil for an image that has no tree, or too large a one.
func newVerityTree(x index) *verityTree {
	v := x.manifest.Verity
	if v == nil || v.DataSize <= blockSize || v.DataSize%blockSize != 0 || v.DataSize > x.imageSize() ||
		levelOver(v.DataSize) > maxLeaves || v.DataSize+TreeSize(v.DataSize) > x.imageSize() {
		return nil
	}
	salt, _ := hex.DecodeString(v.Salt) // With a wrong one no chunk matches, and each is fetched.
	last := slices.IndexFunc(x.chunks, func(c chunk) bool { return c.end() >= v.DataSize })
	t := &verityTree{
		offset: v.DataSize, lastChunk: x.chunks[last].offset, salt: salt, hashes: make([]byte, TreeSize(v.DataSize)),
		nearlyWhole: make(chan struct{}), whole: make(chan struct{}),
	}
	if last == 0 {
		close(t.nearlyWhole)
	}
	return t
}

func (t *verityTree) end() int64 { return t.offset + int64(len(t.hashes)) }

func (t *verityTree) holds(s span) bool {
	return t != nil && s.offset >= t.offset && s.end() <= t.end()
}

// add takes each chunk of the image, in order.
func (t *verityTree) add(s span, data []byte) {
	if t == nil || s.offset >= t.offset {
		return
	}
	t.hashChunk(s, data)
	if s.end() == t.lastChunk {
		close(t.nearlyWhole)
	} else if s.offset == t.lastChunk {
		close(t.whole)
	}
}

// hashChunk computes a chunk's part of the last level. For the last chunk with data, it then computes the other levels,
// each of which lies before the one that it hashes.
func (t *verityTree) hashChunk(s span, data []byte) {
	size := levelOver(t.offset)
	start := int64(len(t.hashes)) - size
	t.hashBlocks(t.hashes[start+s.offset/blockSize*sha256.Size:], data[:min(s.size, t.offset-s.offset)])
	for s.offset == t.lastChunk && start > 0 {
		level := t.hashes[start:][:size]
		size = levelOver(size)
		start -= size
		t.hashBlocks(t.hashes[start:], level)
	}
}

func (t *verityTree) hashBlocks(hashes, data []byte) {
	h := sha256.New()
	hashes = hashes[:0]
	for block := range slices.Chunk(data, blockSize) {
		h.Reset()
		h.Write(t.salt)
		h.Write(block)
		hashes = h.Sum(hashes)
	}
}

// fill copies the tree's part of a chunk into data, once the earlier chunks with data have been added. If the chunk
// starts before the tree, data must hold that part already.
func (t *verityTree) fill(ctx context.Context, s span, data []byte) error {
	ready := t.whole
	if s.offset < t.offset {
		ready = t.nearlyWhole
	}
	select {
	case <-ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.offset < t.offset {
		t.hashChunk(s, data)
	}
	start := max(s.offset, t.offset)
	copy(data[start-s.offset:], t.hashes[start-t.offset:])
	return nil
}
