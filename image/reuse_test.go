package image

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type countingWriter struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.sent.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

// grown returns an image, and a release in which a file near its start has grown and moved the rest.
func grown(t *testing.T) ([]byte, release) {
	old := noise(1, 6<<20)
	return old, pack(t, slices.Concat(old[:1<<20], noise(2, 3*blockSize), old[1<<20:]), nil)
}

func TestOnlyChangedChunksAreFetched(t *testing.T) {
	old, r := grown(t)
	var sent atomic.Int64
	url := serveWith(t, func(w http.ResponseWriter, request *http.Request) {
		static(r.file)(countingWriter{w, &sent}, request)
	})
	// A slot is longer than its image.
	slot := writeFile(t, append(old, oldSlot...))
	got := flashed(t, FlashOptions{Source: url, IndexChecksum: r.IndexChecksum, Reuse: []Extent{{Path: slot}}}, r.raw)
	assert.Less(t, got.Fetched, r.FileSize/5)
	assert.Equal(t, got.Fetched, sent.Load())
	assert.Greater(t, got.Reused, r.Size*4/5)
	assert.Equal(t, r.Size, got.Written)
}

func TestServerWithoutRangesCostsOneDownload(t *testing.T) {
	old, r := grown(t)
	url := serveWith(t, inTurn(withoutRanges(static(r.file)), status(404)))
	got := flashed(t, FlashOptions{
		Source: url, IndexChecksum: r.IndexChecksum, Reuse: []Extent{{Path: writeFile(t, flipped(old, 5<<20))}},
	}, r.raw)
	assert.LessOrEqual(t, got.Fetched, r.FileSize)
}

func TestWholeFileChecksumIsCheckedDespiteReuse(t *testing.T) {
	r := pack(t, noise(1, 1<<20), nil)
	o := FlashOptions{
		Source: serveWith(t, static(r.file)), Checksum: r.Checksum, Reuse: []Extent{{Path: writeFile(t, r.raw)}},
	}
	assert.Equal(t, r.FileSize, flashed(t, o, r.raw).Fetched)
	o.Checksum = sum(nil)
	assert.ErrorContains(t, abandoned(t, o), "wrong checksum")
}

func TestInterruptedFlashResumesFromItsDestination(t *testing.T) {
	r, dest := pack(t, noise(1, 6<<20), nil), filepath.Join(t.TempDir(), "slot")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := FlashOptions{
		Source: serveWith(t, static(r.file)), Dest: dest, IndexChecksum: r.IndexChecksum, Reuse: []Extent{{Path: dest}},
	}
	o.Progress = func(p Progress) {
		if p.Done > p.Size/2 {
			cancel()
		}
	}
	first, err := Flash(ctx, o)
	require.ErrorIs(t, err, context.Canceled)
	second := flashed(t, o, r.raw)
	// The first chunk lost its first block.
	assert.Equal(t, first.Done-spansOf(t, r.file)[0].size, second.Reused)
	assert.Equal(t, r.Size-second.Reused, second.Written)

	assert.EqualValues(t, blockSize, flashed(t, o, r.raw).Written)
}

func TestDestinationIsReusedWhicheverWayItsContentMoves(t *testing.T) {
	old, longer := grown(t)
	shorter := pack(t, old, nil)
	dest := writeFile(t, old)
	flashed(t, FlashOptions{Source: longer.path, Dest: dest, Reuse: []Extent{{Path: dest}}}, longer.raw)
	got := flashed(t, FlashOptions{Source: shorter.path, Dest: dest, Reuse: []Extent{{Path: dest}}}, shorter.raw)
	assert.Greater(t, got.Reused, shorter.Size*4/5)
}

func TestCopyThatChangesAfterTheSearchIsFetched(t *testing.T) {
	r := pack(t, noise(1, 8<<20), nil)
	slot := writeFile(t, r.raw)
	o := FlashOptions{Source: serveWith(t, static(r.file)), IndexChecksum: r.IndexChecksum, Reuse: []Extent{{Path: slot}}}
	changed := false
	o.Progress = func(p Progress) {
		if p.Done > 0 && !changed {
			changed = true
			require.NoError(t, os.WriteFile(slot, noise(2, len(r.raw)), 0o644))
		}
	}
	assert.Less(t, flashed(t, o, r.raw).Reused, r.Size)
}

func TestMistypedReusePathIsRefused(t *testing.T) {
	o := FlashOptions{
		Source: pack(t, oldSlot[1:], nil).path, Reuse: []Extent{{Path: filepath.Join(t.TempDir(), "absent")}},
	}
	assert.ErrorIs(t, refused(t, o), os.ErrNotExist)
}

func TestWholeDownloadStillLeavesWhatIsInPlaceAlone(t *testing.T) {
	r := pack(t, noise(1, 6<<20), nil)
	dest := writeFile(t, flipped(r.raw, 3<<20))
	got := flashed(t, FlashOptions{
		Source: serveWith(t, static(r.file)), Dest: dest, Checksum: r.Checksum, Reuse: []Extent{{Path: dest}},
	}, r.raw)
	assert.Equal(t, r.FileSize, got.Fetched)
	assert.LessOrEqual(t, got.Written, int64(longestCut+blockSize))
}

func TestBothSlotsOfOneDiskAreReused(t *testing.T) {
	const slot = 8 << 20
	running, spare := noise(1, 4<<20), noise(2, 6<<20)
	r := pack(t, slices.Concat(spare[:3<<20], running), nil)
	disk := make([]byte, blockSize+2*slot)
	copy(disk[blockSize:], running)
	copy(disk[blockSize+slot:], spare)
	dest := writeFile(t, disk)
	copy(disk[blockSize+slot:], r.raw)
	got := flashed(t, FlashOptions{
		Source: serveWith(t, static(r.file)), IndexChecksum: r.IndexChecksum, Dest: dest,
		Offset: blockSize + slot, Room: slot,
		Reuse: []Extent{{dest, blockSize, int64(len(running))}, {dest, blockSize + slot, int64(len(spare))}},
	}, disk)
	assert.Less(t, got.Fetched, int64(3*longestCut))
	assert.Less(t, got.Written, int64(len(running)+longestCut))
}

func TestWhatAReleaseHasTwiceIsFetchedOnce(t *testing.T) {
	program, rest := noise(1, 4<<20), noise(2, 2*repeatDistance)
	r := pack(t, slices.Concat(rest[:1<<20], program, rest[1<<20:], program), nil)
	got := flashed(t, FlashOptions{
		Source: serveWith(t, static(r.file)), Dest: writeFile(t, nil), IndexChecksum: r.IndexChecksum,
		Reuse: []Extent{{Path: writeFile(t, rest)}},
	}, r.raw)
	assert.Less(t, got.Fetched, int64(len(program)*3/2))
}

func TestNearRangesShareARequest(t *testing.T) {
	// Zeros make frames of a few bytes, and noise makes large ones.
	for filler, want := range map[string]int64{string(make([]byte, 2<<20)): 3, string(noise(9, 2<<20)): 5} {
		between := []byte(filler)
		r := pack(t, slices.Concat(noise(1, 1<<20), between, noise(2, 1<<20), between, noise(3, 1<<20)), nil)
		var requests atomic.Int64
		url := serveWith(t, func(w http.ResponseWriter, request *http.Request) {
			requests.Add(1)
			static(r.file)(w, request)
		})
		got := flashed(t, FlashOptions{
			Source: url, IndexChecksum: r.IndexChecksum, Reuse: []Extent{{Path: writeFile(t, between)}},
		}, r.raw)
		assert.NotZero(t, got.Reused)
		assert.Equal(t, want, requests.Load(), "the head takes two")
	}
}

func TestNoPartOfAVerityTreeIsFetched(t *testing.T) {
	// One block is new. It follows zeros, so the rest of its chunk takes no room.
	files, zeros := noise(1, 12<<20), make([]byte, 2*longestCut)
	base, next := packSlot(t, nil, files, zeros), packSlot(t, nil, files, zeros, noise(2, blockSize))
	o, _ := patching(t, base, next, static(diff(t, base, next)))
	flashed(t, o, next.raw)

	o.Patch, o.Dest = "", ""
	assert.Less(t, flashed(t, o, next.raw).Fetched, int64(4*blockSize))
}
