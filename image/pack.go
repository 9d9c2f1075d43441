package image

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/zstd"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/text"
)

// PackOptions say how to pack a release.
type PackOptions struct {
	// Key signs it, if it is not nil.
	Key *PrivateKey
	// Quick takes a sixth of the time, for a file that is about 6% larger.
	Quick bool
}

func (o PackOptions) level() zstd.EncoderLevel {
	if o.Quick {
		return zstd.SpeedBetterCompression
	}
	return zstd.SpeedBestCompression
}

// Pack writes the block image at rawPath as a release file. The same inputs
// give the same bytes, on any number of processors.
func Pack(ctx context.Context, rawPath, outPath string, m manifest.Manifest, o PackOptions) error {
	raw, err := os.Open(rawPath)
	if err != nil {
		return err
	}
	defer raw.Close()
	if SameFile(rawPath, outPath) {
		return fmt.Errorf("%s is the image being packed; write the release to another file", outPath)
	}
	if info, err := os.Stat(outPath); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name the release file to write", outPath)
	}

	x := index{manifest: m}
	err = eachChunk(ctx, io.LimitReader(raw, maxImageSize+1), func(offset int64, data []byte) bool {
		x.chunks = append(x.chunks, chunk{span: span{offset: offset, size: int64(len(data))}})
		return true
	})
	switch {
	case err != nil:
		return err
	case len(x.chunks) == 0:
		return fmt.Errorf("%s is empty", rawPath)
	case x.imageSize() > maxImageSize:
		return fmt.Errorf("%s is larger than a release can be, %s", rawPath, text.Bytes(maxImageSize))
	}
	x.cutAroundTree()

	// The head's size depends only on the number of chunks, so a draft gives the offset of the first frame.
	draft, err := encodeHead(x, o.Key)
	if err != nil {
		return err
	}
	return durable.Write(outPath, 0o644, func(out *os.File) error {
		if err := compress(ctx, raw, io.NewOffsetWriter(out, int64(len(draft))), x.chunks, o.level()); err != nil {
			return err
		}
		head, err := encodeHead(x, o.Key)
		if err == nil {
			_, err = out.WriteAt(head, 0)
		}
		return err
	})
}

// cutAroundTree splits the chunks in which the verity tree starts and ends, because a flash computes only those that lie
// wholly in the tree. A tree that is shorter than a chunk would save too little.
func (x *index) cutAroundTree() {
	tree := newVerityTree(*x)
	if tree == nil || len(tree.hashes) < shortestCut {
		return
	}
	for _, at := range []int64{tree.offset, tree.end()} {
		if i := slices.IndexFunc(x.chunks, func(c chunk) bool { return c.offset < at && at < c.end() }); i >= 0 {
			x.chunks = slices.Insert(x.chunks, i+1, chunk{span: span{offset: at, size: x.chunks[i].end() - at}})
			x.chunks[i].size = at - x.chunks[i].offset
		}
	}
}

// compress writes a frame for each chunk, and fills in its hash and frame fields.
func compress(ctx context.Context, raw *os.File, out io.Writer, chunks []chunk, level zstd.EncoderLevel) error {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(level),
		zstd.WithWindowSize(longestCut), zstd.WithEncoderConcurrency(workers()))
	if err != nil {
		return err
	}
	defer encoder.Close()
	return pipeline{
		count: len(chunks), depth: depthFor(longestCut, nil),
		fill: func(_ context.Context, p *piece) error {
			p.data = resize(p.data, chunks[p.number].size)
			_, err := raw.ReadAt(p.data, chunks[p.number].offset)
			if err == io.EOF {
				return fmt.Errorf("%s shrank while it was being packed", raw.Name())
			}
			return err
		},
		work: func(_ context.Context, p *piece) error {
			p.frame = encoder.EncodeAll(p.data, p.frame[:0])
			c := &chunks[p.number]
			c.hash, c.frameSize, c.frameCRC = sha256.Sum256(p.data), int64(len(p.frame)), crc32.Checksum(p.frame, castagnoli)
			return nil
		},
		finish: func(p *piece) error {
			_, err := out.Write(p.frame)
			return err
		},
	}.run(ctx)
}

// SameFile reports whether both paths exist and refer to the same file.
func SameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}
