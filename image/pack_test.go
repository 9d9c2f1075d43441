package image

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image/manifest"
)

// goldenImage is several chunks long, compresses to little, and ends inside a block.
func goldenImage() []byte {
	raw := make([]byte, 2<<20+100)
	for offset := 0; offset < len(raw); offset += blockSize {
		copy(raw[offset:], fmt.Sprint("block ", offset/blockSize))
	}
	return raw
}

func spansOf(t *testing.T, file []byte) []span {
	t.Helper()
	h, err := decodeHead(bytes.NewReader(file), frameHeaderSize+int64(le.Uint32(file[4:])))
	require.NoError(t, err)
	var spans []span
	for _, c := range h.chunks {
		spans = append(spans, c.span)
	}
	return spans
}

// The frames may change with the compressor's version; the layout and the cuts may not.
func TestReleaseKeepsItsFormatAndItsCuts(t *testing.T) {
	const path = "testdata/release-v1.img.zst"
	golden, key := readFile(t, path), exampleKey(t)
	info, err := Inspect(t.Context(), path, []PublicKey{key.Public()})
	require.NoError(t, err)
	assert.Equal(t, Info{
		Manifest: exampleManifest(), Size: 2<<20 + 100, FileSize: int64(len(golden)), Chunks: 20, Checksum: sum(golden),
		IndexChecksum: "sha256:0ceebb028fc7ff0061be7a8df59f36b149a3e441bf8d27a43389ce2db2663007",
		Signer:        key.Public().ID(), Trusted: true,
	}, info)
	flashed(t, FlashOptions{Source: path}, goldenImage())
	assert.Equal(t, spansOf(t, golden), spansOf(t, pack(t, goldenImage(), key).file))
}

func TestImagesOfAnySizeComeBackThroughZstdAndFlash(t *testing.T) {
	for _, size := range []int{1, blockSize - 1, blockSize, blockSize + 1, shortestCut,
		longestCut + 1, 8 * longestCut, 9*longestCut + 7} {
		raw := noise(1, size)
		clear(raw[size/2:])
		r := pack(t, raw, nil)
		assert.Equal(t, sum(raw), sum(zstdCommand(t, "-d", r.path)), "%d bytes", size)
		flashed(t, FlashOptions{Source: r.path}, raw)
	}
}

func TestPackGivesTheSameBytesOnAnyMachine(t *testing.T) {
	raw, key := slices.Concat(goldenImage(), noise(1, 1<<20), goldenImage()), newKey(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	first := pack(t, raw, key)
	runtime.GOMAXPROCS(6)
	assert.Equal(t, first.Checksum, pack(t, raw, key).Checksum)
	assert.Equal(t, first.IndexChecksum, pack(t, raw, nil).IndexChecksum)
}

func TestPackThatFailsLeavesNothing(t *testing.T) {
	raw, dir := writeFile(t, oldSlot), t.TempDir()
	out := filepath.Join(dir, "out")
	assert.ErrorContains(t, Pack(t.Context(), writeFile(t, nil), out, manifest.Manifest{}, PackOptions{}), "is empty")
	assert.ErrorContains(t, Pack(t.Context(), raw, raw, manifest.Manifest{}, PackOptions{}), "another file")
	assert.ErrorContains(t, Pack(t.Context(), raw, dir, manifest.Manifest{}, PackOptions{}), "not a regular file")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, Pack(ctx, raw, out, manifest.Manifest{}, PackOptions{}), context.Canceled)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
	assertHolds(t, raw, oldSlot)
}

func TestInspectNoticesAFlipInAnyByte(t *testing.T) {
	r := pack(t, goldenImage()[:5000], newKey(t))
	for i := range r.file {
		require.NoError(t, os.WriteFile(r.path, flipped(r.file, i), 0o644))
		_, err := Inspect(t.Context(), r.path, nil)
		require.Error(t, err, "byte %d", i)
	}
}

func TestPeekReadsOnlyTheHead(t *testing.T) {
	r := pack(t, noise(1, 1<<20), nil)
	got, err := Peek(t.Context(), serveWith(t, static(flipped(r.file, len(r.file)/2))))
	require.NoError(t, err)
	assert.Equal(t, exampleManifest(), *got)

	plain := writeFile(t, zstdCommand(t, writeFile(t, r.raw)))
	got, err = Peek(t.Context(), plain)
	assert.NoError(t, err)
	assert.Nil(t, got)
	_, err = Inspect(t.Context(), plain, nil)
	assert.ErrorContains(t, err, "plain zstd")
	_, err = Peek(t.Context(), writeFile(t, r.raw))
	assert.ErrorContains(t, err, "not a release")
}

func FuzzIndexIsRefusedOrWithinLimits(f *testing.F) {
	seed, err := index{chunks: []chunk{
		{span: span{size: blockSize}, frameSize: 20}, {span: span{size: 1}, frameSize: 9},
	}}.encode()
	require.NoError(f, err)
	f.Add(seed)
	f.Add(seed[:len(seed)-1])
	f.Add([]byte{255, 255, 255, 255})
	f.Fuzz(func(t *testing.T, body []byte) {
		x, err := decodeIndex(body, 0)
		if err != nil {
			return
		}
		require.Positive(t, x.imageSize())
		for _, c := range x.chunks {
			require.LessOrEqual(t, c.size+c.frameSize, int64(3*maxChunkSize))
		}
	})
}

func TestQuickPackHoldsTheSameImageInMoreBytes(t *testing.T) {
	raw := readFile(t, os.Args[0])[:2<<20]
	quick := filepath.Join(t.TempDir(), "quick")
	require.NoError(t, Pack(t.Context(), writeFile(t, raw), quick, exampleManifest(), PackOptions{Quick: true}))
	flashed(t, FlashOptions{Source: quick}, raw)
	assert.Less(t, len(pack(t, raw, nil).file), len(readFile(t, quick))*99/100)
}
