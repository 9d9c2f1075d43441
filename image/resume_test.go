package image

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/retry"
)

// interrupt stops a flash once that share of the image is in place, and returns the options to go on with.
func interrupt(t *testing.T, o FlashOptions, percent int64) (FlashOptions, Progress) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	next := o
	o.Checkpoint = func(c Checkpoint) error { next.Resume = c; return nil }
	o.Progress = func(p Progress) {
		if 100*p.Done >= percent*p.Size {
			cancel()
		}
	}
	progress, err := Flash(ctx, o)
	require.ErrorIs(t, err, context.Canceled)
	return next, progress
}

func TestDownloadGoesOnFromItsCheckpoint(t *testing.T) {
	key := newKey(t)
	r := pack(t, noise(1, 12<<20), key)
	for name, o := range map[string]FlashOptions{
		"checksum":       {Checksum: sum(r.file)},
		"index checksum": {IndexChecksum: r.IndexChecksum},
		"signature":      {Trusted: []PublicKey{key.Public()}},
	} {
		t.Run(name, func(t *testing.T) {
			o.Source, o.Dest = serveWith(t, static(r.file)), filepath.Join(t.TempDir(), "slot")
			o, _ = interrupt(t, o, 30)
			o, second := interrupt(t, o, 70)
			last := flashed(t, o, r.raw)
			assert.Equal(t, second.Done-spansOf(t, r.file)[0].size, last.Reused)
			assert.Less(t, last.Fetched, r.Size-second.Done+2*longestCut)
		})
	}
}

func TestCheckpointIsOnlyAHint(t *testing.T) {
	r, other := pack(t, noise(1, 6<<20), nil), pack(t, noise(2, 6<<20), nil)
	halfWay := func(t *testing.T, server http.HandlerFunc) FlashOptions {
		o, _ := interrupt(t, FlashOptions{
			Source: serveWith(t, server), Dest: filepath.Join(t.TempDir(), "slot"), Checksum: sum(r.file),
		}, 50)
		return o
	}
	t.Run("the disk lost some of it", func(t *testing.T) {
		o := halfWay(t, static(r.file))
		require.NoError(t, os.WriteFile(o.Dest, flipped(readFile(t, o.Dest), 1<<20)[:2<<20], 0o644))
		assert.Positive(t, flashed(t, o, r.raw).Reused)
	})
	t.Run("the server has no ranges", func(t *testing.T) {
		assert.LessOrEqual(t, flashed(t, halfWay(t, withoutRanges(static(r.file))), r.raw).Fetched, int64(len(r.file)))
	})
	t.Run("it is of another release", func(t *testing.T) {
		o := halfWay(t, static(r.file))
		o.Source, o.Checksum = serveWith(t, static(other.file)), sum(other.file)
		assert.Zero(t, flashed(t, o, other.raw).Reused)
	})
	t.Run("it kept no sum", func(t *testing.T) {
		o := halfWay(t, static(r.file))
		o.Resume.Sum = ""
		assert.Zero(t, flashed(t, o, r.raw).Reused)
	})
	t.Run("the checksum is still checked", func(t *testing.T) {
		o := halfWay(t, static(r.file))
		o.Checksum = sum(other.file)
		_, err := Flash(t.Context(), o)
		require.ErrorContains(t, err, "the file has "+sum(r.file))
		assert.True(t, retry.IsPermanent(err))
		assertWiped(t, o.Dest)
	})
}
