package image

import (
	"bytes"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The golden patch copies chunks, edits a program, compresses a layer again, and computes a verity tree.
const (
	goldenPatch     = "testdata/patch-v1.patch"
	goldenPatchBase = "testdata/patch-v1-base.img.zst"
	goldenPatchNext = "testdata/patch-v1-next.img.zst"
)

// goldenPatching returns the options that apply the golden patch, and the image that they must give.
func goldenPatching(t testing.TB) (FlashOptions, []byte) {
	dir := t.TempDir()
	for name, release := range map[string]string{"base": goldenPatchBase, "next": goldenPatchNext} {
		_, err := Flash(t.Context(), FlashOptions{Source: release, Dest: filepath.Join(dir, name)})
		require.NoError(t, err)
	}
	want, err := os.ReadFile(dir + "/next")
	require.NoError(t, err)
	file, err := os.ReadFile(goldenPatchNext)
	require.NoError(t, err)
	info, err := Inspect(t.Context(), goldenPatchNext, nil)
	require.NoError(t, err)
	server := httptest.NewServer(static(file))
	t.Cleanup(server.Close)
	return FlashOptions{
		Source: server.URL, IndexChecksum: info.IndexChecksum, Patch: goldenPatch, Reuse: []Extent{{Path: dir + "/base"}},
		TempDir: dir,
	}, want
}

// This also fails if a new Go compresses the layer differently. Its nodes would then fetch such layers as chunks,
// whenever an older ctl made the patch or an older tool the layer.
func TestPatchKeepsItsFormat(t *testing.T) {
	o, want := goldenPatching(t)
	log := captureLog(t)
	got := flashed(t, o, want)
	assert.Empty(t, log.String())
	assert.Positive(t, got.Patched)
	assert.Positive(t, got.Reused)
}

// goldenParts returns the golden patch's plan unpacked, and its delta. The fuzz tests pack and seal a plan themselves,
// so that changes to it get past the checksums.
func goldenParts(f *testing.F) (plan, delta []byte, packer *zstd.Encoder) {
	golden, err := os.ReadFile(goldenPatch)
	require.NoError(f, err)
	sealed, err := patchEnvelope.open(bytes.NewReader(golden))
	require.NoError(f, err)
	decoder, err := zstd.NewReader(nil)
	require.NoError(f, err)
	defer decoder.Close()
	plan, err = decoder.DecodeAll(sealed.body, nil)
	require.NoError(f, err)
	packer, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	require.NoError(f, err)
	return plan, golden[len(sealed.whole):], packer
}

// FuzzPlan touches no disk, so it tries many more inputs than FuzzPatch.
func FuzzPlan(f *testing.F) {
	plan, _, packer := goldenParts(f)
	f.Add(plan)
	f.Fuzz(func(t *testing.T, body []byte) {
		p, err := decodePlan(packer.EncodeAll(body, nil))
		if err != nil {
			return
		}
		x, _, err := p.index()
		if err != nil {
			return
		}
		tree := newVerityTree(x)
		if !p.fits(x, tree) {
			return
		}
		for number, parts := range p.parts(x, tree) {
			end := x.chunks[number].offset
			for _, part := range parts {
				require.Equal(t, end, part.Offset)
				end = part.End()
			}
			require.Equal(t, x.chunks[number].end(), end)
		}
	})
}

// FuzzPatch requires a flash to give the release, whatever its patch holds.
func FuzzPatch(f *testing.F) {
	o, want := goldenPatching(f)
	plan, delta, packer := goldenParts(f)
	f.Add(plan, delta, false)
	f.Add(plan, delta, true)
	f.Fuzz(func(t *testing.T, plan, delta []byte, retry bool) {
		captureLog(t)
		start, err := patchEnvelope.seal(packer.EncodeAll(plan, nil), nil)
		require.NoError(t, err)
		o := o
		o.Patch = writeFile(t, slices.Concat(start, delta))
		if retry {
			o.Resume.Chunks = 1
		}
		flashed(t, o, want)
	})
}
