package image

import (
	"bytes"
	"compress/gzip"
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/outbound"
)

func TestSmallChangeCostsFewBytes(t *testing.T) {
	key, program, rest := newKey(t), noise(1, 1<<20), noise(2, repeatDistance)
	base := packSlot(t, key, noise(3, 600<<10), program, rest, program, rest[:1<<20])
	next := packSlot(t, key, noise(3, 600<<10), relinked(program), rest, relinked(program), rest[:1<<20])
	patch := diff(t, base, next)
	o, sent := patching(t, base, next, static(patch))
	o.IndexChecksum, o.Trusted = "", []PublicKey{key.Public()}
	log := captureLog(t)

	got := flashed(t, o, next.raw)
	assert.Empty(t, log.String())
	assert.Equal(t, sent.Load(), got.Fetched)
	assert.Less(t, got.Fetched, int64(len(patch)+64), "the index is not fetched")
	assert.Less(t, got.Fetched, int64(4<<10), "the index alone takes more")
	assert.Less(t, got.Patched, int64(2*len(program)), "the second copy is taken from the first")
	assert.Equal(t, got.Size, got.Patched+got.Reused)
	assert.Equal(t, patch, diff(t, base, next))

	o.Reuse = append(o.Reuse, Extent{Path: o.Dest})
	assert.EqualValues(t, blockSize, flashed(t, o, next.raw).Written, "what is in place is not written again")
}

func TestPatchesJoinImagesOfAnyShape(t *testing.T) {
	images := [][]byte{{7}, noise(1, blockSize+1), make([]byte, 600<<10), noise(1, 700<<10), relinked(noise(1, 700<<10))}
	var releases []release
	for _, raw := range images {
		releases = append(releases, pack(t, raw, nil))
	}
	releases = append(releases, packSlot(t, nil, noise(1, 2*blockSize)))
	log := captureLog(t)
	for _, base := range releases {
		for _, next := range releases {
			o, _ := patching(t, base, next, static(diff(t, base, next)))
			flashed(t, o, next.raw)
		}
	}
	assert.Empty(t, log.String())
}

func TestLayerIsPatchedUnpacked(t *testing.T) {
	plain, other := prose(1, 1<<20), gzipped(t, gzip.BestSpeed, prose(2, 300<<10))
	for _, level := range []int{gzip.BestSpeed, gzip.DefaultCompression} {
		base := packSlot(t, nil, other, gzipped(t, level, plain), noise(1, 300<<10))
		next := packSlot(t, nil, other, gzipped(t, level, relinked(plain)), noise(1, 300<<10))
		o, _ := patching(t, base, next, static(diff(t, base, next)))
		o.Profile = Balanced
		assert.Less(t, flashed(t, o, next.raw).Fetched, int64(2<<10))
		left, err := os.ReadDir(o.TempDir)
		require.NoError(t, err)
		assert.Empty(t, left)

		require.NoError(t, os.Remove(o.Dest))
		o, _ = interrupt(t, o, 45)
		assert.Less(t, flashed(t, o, next.raw).Fetched, int64(4<<10), "it resumes within the layer")

		log := captureLog(t)
		o.TempDir, o.Dest = filepath.Join(o.TempDir, "missing"), ""
		flashed(t, o, next.raw)
		assert.Contains(t, log.String(), "unpacking its base's layers")
	}
}

func TestLayerFromAnotherCompressorIsPatchedAsItIs(t *testing.T) {
	slot := func(plain []byte) release {
		packed, err := exec.CommandContext(t.Context(), "gzip", "-nc", writeFile(t, plain)).Output()
		require.NoError(t, err)
		return packSlot(t, nil, packed)
	}
	base, next := slot(prose(1, 300<<10)), slot(relinked(prose(1, 300<<10)))
	info, err := Diff(t.Context(), base.path, next.path, filepath.Join(t.TempDir(), "patch"))
	require.NoError(t, err)
	assert.Len(t, info.Opaque, 1)
	o, _ := patching(t, base, next, static(readFile(t, info.File)))
	assert.Equal(t, next.Size, flashed(t, o, next.raw).Patched)
}

func TestUnusablePatchFallsBackToChunks(t *testing.T) {
	program, rest := noise(1, 1<<20), noise(2, 2<<20)
	base, next := packSlot(t, nil, rest, program), packSlot(t, nil, rest, relinked(program))
	other := packSlot(t, nil, rest, noise(3, 1<<20))
	patch := diff(t, base, next)
	rotten := func(at int) []byte { return flipped(base.raw, at) }
	for name, c := range map[string]struct {
		server http.HandlerFunc
		slot   []byte
		reason string
	}{
		"missing":            {status(404), base.raw, "404 Not Found"},
		"forbidden":          {status(403), base.raw, "403 Forbidden"},
		"empty":              {static(nil), base.raw, "cut off"},
		"a page":             {static([]byte("<html>Please log in first</html>")), base.raw, "missing or damaged"},
		"a later format":     {static(flipped(patch, magicSize+1)), base.raw, "has format 257"},
		"a damaged plan":     {static(flipped(patch, 100)), base.raw, "doesn't match its own hash"},
		"a damaged delta":    {static(flipped(patch, len(patch)-10)), base.raw, "it is damaged"},
		"cut off":            {static(patch[:len(patch)-10]), base.raw, "cut off"},
		"for another base":   {static(diff(t, other, next)), base.raw, "for another base"},
		"to another release": {static(diff(t, base, other)), base.raw, "leads to another release"},
		"rot in a copy":      {static(patch), rotten(1<<20 + 30000), "its base is damaged"},
		"rot in the program": {static(patch), rotten(2<<20 + 600000), "doesn't match its checksum in the index"},
	} {
		t.Run(name, func(t *testing.T) {
			o, _ := patching(t, base, next, c.server)
			o.Reuse, o.Patch = []Extent{{Path: writeFile(t, c.slot)}}, o.Patch+"?token=secret"
			log := captureLog(t)
			got := flashed(t, o, next.raw)
			assert.Contains(t, log.String(), c.reason)
			assert.NotContains(t, log.String(), "secret")
			assert.Less(t, got.Fetched, next.FileSize*2/3)
			assert.Equal(t, next.Size, got.Written)
		})
	}
}

func TestPatchGetsNoTrust(t *testing.T) {
	base, next := packSlot(t, nil, noise(1, 300<<10)), packSlot(t, newKey(t), relinked(noise(1, 300<<10)))
	o, _ := patching(t, base, next, static(diff(t, base, next)))
	o.IndexChecksum = base.IndexChecksum
	assert.ErrorContains(t, refused(t, o), "wrong index checksum")
	o.IndexChecksum, o.Trusted = "", []PublicKey{newKey(t).Public()}
	assert.ErrorContains(t, refused(t, o), "not trusted")
	o.Trusted = nil
	assert.ErrorIs(t, refused(t, o), ErrUnverifiable)

	log := captureLog(t)
	o.Checksum = next.Checksum
	assert.Equal(t, next.FileSize, flashed(t, o, next.raw).Fetched)
	assert.Contains(t, log.String(), "needs the whole file")
}

func TestPatchThatOutlivedItsReleaseIsNotUsed(t *testing.T) {
	key, raw := newKey(t), noise(1, 100<<10)
	base, replaced, next := pack(t, raw, key), pack(t, flipped(raw, 1), key), pack(t, flipped(raw, 2), key)
	require.Equal(t, replaced.FileSize, next.FileSize)
	o, _ := patching(t, base, next, static(diff(t, base, replaced)))
	o.IndexChecksum, o.Trusted = "", []PublicKey{key.Public()}
	assert.Zero(t, flashed(t, o, next.raw).Patched)
}

func TestInterruptedPatchResumesWithoutScanningTheBase(t *testing.T) {
	kept := noise(1, 2<<20)
	base, next := packSlot(t, nil, noise(2, 600<<10), kept), packSlot(t, nil, noise(2, 600<<10), kept, noise(3, 8<<20))
	o, _ := patching(t, base, next, static(diff(t, base, next)))
	o, first := interrupt(t, o, 75)
	// A scan would stumble over this, and so would copying the chunk again.
	require.NoError(t, os.WriteFile(o.Reuse[0].Path, flipped(base.raw, 1<<20+30000), 0o644))
	log := captureLog(t)
	last := flashed(t, o, next.raw)
	assert.Empty(t, log.String())
	assert.Less(t, last.Fetched, next.Size-first.Done+3<<19)
	assert.Less(t, last.Written, next.Size-first.Done+2*longestCut)
}

func TestOutageIsNotThePatchsFault(t *testing.T) {
	base, next := packSlot(t, nil, noise(1, 1<<20)), packSlot(t, nil, noise(1, 1<<20), noise(2, 3<<20))
	patch := diff(t, base, next)
	var down atomic.Bool
	unlessDown := func(data []byte) string {
		return serveWith(t, func(w http.ResponseWriter, r *http.Request) {
			if down.Load() {
				status(403)(w, r)
			} else {
				static(data)(w, r)
			}
		})
	}
	o, _ := patching(t, base, next, nil)
	// With a profile, nothing is read ahead.
	o.Source, o.Patch, o.Profile = unlessDown(next.file), unlessDown(patch), Balanced
	o.Progress = func(p Progress) { down.Store(p.Done > 0) }
	log := captureLog(t)
	_, err := Flash(t.Context(), o)
	assert.True(t, IsUnserved(err), "%v", err)
	assert.Empty(t, log.String())
}

func TestPatchWorksFromAFileAndWithoutRanges(t *testing.T) {
	base, next := packSlot(t, nil, noise(1, 1<<20)), packSlot(t, nil, relinked(noise(1, 1<<20)))
	patch := diff(t, base, next)
	o, _ := patching(t, base, next, withoutRanges(static(patch)))
	o.Dest, o.Reuse = "", slices.Concat([]Extent{{Path: writeFile(t, noise(2, 2<<20))}}, o.Reuse)
	assert.Equal(t, next.Size, flashed(t, o, next.raw).Patched)
	o.Source, o.Patch = next.path, writeFile(t, patch)
	assert.Equal(t, next.Size, flashed(t, o, next.raw).Patched)
}

func TestLoginGoesOnlyToTheReleasesServer(t *testing.T) {
	base, next := packSlot(t, nil, noise(1, 100<<10)), packSlot(t, nil, relinked(noise(1, 100<<10)))
	var seen atomic.Value
	record := func(w http.ResponseWriter, r *http.Request) {
		seen.Store(r.Header.Get("Authorization"))
		status(404)(w, r)
	}
	o, _ := patching(t, base, next, record)
	var err error
	o.Login, err = outbound.LoginIn(map[string][]byte{"token": []byte("secret")})
	require.NoError(t, err)
	flashed(t, o, next.raw)
	assert.Equal(t, "Bearer secret", seen.Load())
	o.Patch = serveWith(t, record)
	flashed(t, o, next.raw)
	assert.Empty(t, seen.Load())
}

func TestPatchURL(t *testing.T) {
	for source, want := range map[string]string{
		"https://example.com/r.img.zst":           "https://example.com/r.img.zst*",
		"https://me:pw@example.com/a%2Fb?t=x%2By": "https://me:pw@example.com/a%2Fb*?t=x%2By",
		"http://example.com":                      "http://example.com/*",
		"/media/r.img.zst":                        "",
	} {
		want = strings.Replace(want, "*", ".from-58bc1f569ee7bd03.patch", 1)
		assert.Equal(t, want, PatchURL(source, exampleManifest()))
	}
}

func TestDiffThatFailsLeavesNothing(t *testing.T) {
	r, dir := pack(t, noise(1, 1<<20), nil), t.TempDir()
	_, err := Diff(t.Context(), r.path, r.path, r.path)
	require.ErrorContains(t, err, "is one of the releases")
	_, err = Diff(t.Context(), writeFile(t, r.raw), r.path, dir+"/patch")
	require.ErrorContains(t, err, "not a release")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Diff(ctx, r.path, r.path, dir+"/patch")
	require.ErrorIs(t, err, context.Canceled)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
	assert.True(t, bytes.Equal(r.file, readFile(t, r.path)))
}
