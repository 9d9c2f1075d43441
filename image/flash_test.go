package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"hash/crc32"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/retry"
)

func TestURLIsFlashedOnAnyOneProof(t *testing.T) {
	key := newKey(t)
	r := pack(t, noise(1, 2<<20), key)
	for name, o := range map[string]FlashOptions{
		"checksum":               {Checksum: r.Checksum},
		"checksum as digits":     {Checksum: strings.ToUpper(strings.TrimPrefix(r.Checksum, "sha256:"))},
		"index checksum":         {IndexChecksum: r.IndexChecksum},
		"index checksum decides": {IndexChecksum: r.IndexChecksum, Checksum: sum(nil)},
		"trusted key":            {Trusted: []PublicKey{newKey(t).Public(), key.Public()}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, handler := range []http.HandlerFunc{static(r.file), streamed(r.file)} {
				o.Source = serveWith(t, handler)
				assert.Equal(t, Progress{Size: r.Size, Done: r.Size, Verified: r.Size, Fetched: r.FileSize, Written: r.Size},
					flashed(t, o, r.raw))
			}
		})
	}
}

func TestWhatCanBeRefusedEarlyLeavesTheSlotAlone(t *testing.T) {
	key := newKey(t)
	trusted := []PublicKey{key.Public()}
	r := pack(t, noise(1, 1<<20), key)
	plain := zstdCommand(t, writeFile(t, r.raw))
	pinned := FlashOptions{Checksum: r.Checksum}
	laterFormat := bytes.Clone(r.file)
	laterFormat[frameHeaderSize+magicSize]++
	for name, c := range map[string]struct {
		file    []byte
		options FlashOptions
		cause   string
	}{
		"login page": {
			[]byte("\n<!DOCTYPE html><title>Sign in</title>"), pinned, "not a release but an HTML page",
		},
		"catalog":                 {[]byte("stable: v1.36.3\n"), pinned, "not a release but text"},
		"raw image":               {r.raw, pinned, "not a release"},
		"empty file":              {nil, pinned, "not a release: the file is empty"},
		"empty zstd":              {zstdCommand(t, writeFile(t, nil)), pinned, "not a release"},
		"cut in the magic":        {r.file[:10], pinned, "cut off"},
		"cut in the index":        {r.file[:200], pinned, "cut off"},
		"cut in the last chunk":   {r.file[:len(r.file)-1], pinned, "cut off"},
		"bytes added":             {append(bytes.Clone(r.file), 0), pinned, "goes on past"},
		"flip in the index":       {flipped(r.file, 200), pinned, "index is damaged"},
		"flip in the first chunk": {flipped(r.file, 5000), pinned, "damaged: chunk 1 of"},
		"later format":            {laterFormat, pinned, "has format 2"},
		"no proof":                {r.file, FlashOptions{}, "needs a checksum"},
		"plain with no proof":     {plain, FlashOptions{}, "needs a checksum"},
		"malformed checksum":      {r.file, FlashOptions{Checksum: "md5:00"}, "not a checksum"},
		"wrong index checksum": {
			r.file, FlashOptions{IndexChecksum: sum(nil), Checksum: r.Checksum, Trusted: trusted}, "wrong index checksum",
		},
		"plain with an index sum": {plain, FlashOptions{IndexChecksum: r.IndexChecksum}, "no index"},
		"stranger's signature": {
			pack(t, r.raw, newKey(t)).file, FlashOptions{Trusted: trusted, IndexChecksum: r.IndexChecksum}, "is not trusted",
		},
		"unsigned": {
			pack(t, r.raw, nil).file, FlashOptions{Trusted: trusted, IndexChecksum: r.IndexChecksum}, "not signed",
		},
		"plain with trusted keys": {plain, FlashOptions{Trusted: trusted, Checksum: sum(plain)}, "not signed"},
		"larger than the slot":    {r.file, FlashOptions{Checksum: r.Checksum, Room: r.Size - 1}, "doesn't fit"},
		"plain and too large":     {plain, FlashOptions{Checksum: sum(plain), Room: r.Size - 1}, "doesn't fit"},
		"unknown profile":         {r.file, FlashOptions{Checksum: r.Checksum, Profile: "gentle"}, "not a flash profile"},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Source = serveWith(t, static(c.file))
			assert.ErrorContains(t, refused(t, c.options), c.cause)
		})
	}
}

func TestWhatShowsOnlyLaterLeavesASlotThatWontLoad(t *testing.T) {
	key := newKey(t)
	r := pack(t, noise(1, 3<<20), key)
	plain := zstdCommand(t, "--no-content-size", writeFile(t, r.raw))
	for name, c := range map[string]struct {
		file    []byte
		options FlashOptions
		cause   string
	}{
		"wrong checksum": {r.file, FlashOptions{Checksum: sum(nil)}, "wrong checksum: the file has " + r.Checksum},
		"signed, wrong checksum": {
			r.file, FlashOptions{Checksum: sum(nil), Trusted: []PublicKey{key.Public()}}, "wrong checksum",
		},
		"bytes added":           {append(bytes.Clone(r.file), 0), FlashOptions{Checksum: r.Checksum}, "wrong checksum"},
		"flipped bit":           {flipped(r.file, 2<<20), FlashOptions{IndexChecksum: r.IndexChecksum}, "damaged: chunk"},
		"cut off":               {r.file[:2<<20], FlashOptions{IndexChecksum: r.IndexChecksum}, "cut off"},
		"plain, wrong checksum": {plain, FlashOptions{Checksum: sum(nil)}, "wrong checksum"},
		"plain, flipped bit":    {flipped(plain, 2<<20), FlashOptions{Checksum: sum(plain)}, "damaged"},
		"plain, cut off":        {plain[:2<<20], FlashOptions{Checksum: sum(plain)}, "cut off"},
		"plain, too large":      {plain, FlashOptions{Checksum: sum(plain), Room: r.Size - 1}, "doesn't fit"},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Source = serveWith(t, streamed(c.file))
			err := abandoned(t, c.options)
			assert.ErrorContains(t, err, c.cause)
			assert.True(t, retry.IsPermanent(err))
		})
	}
}

// handmade is a release with a well-formed head, whatever its chunks say.
func handmade(t *testing.T, frames []byte, chunks ...chunk) string {
	t.Helper()
	head, err := encodeHead(index{chunks: chunks}, nil)
	require.NoError(t, err)
	return writeFile(t, append(head, frames...))
}

func TestAbsurdIndexIsRefused(t *testing.T) {
	sized := func(size, frameSize int64) chunk { return chunk{span: span{size: size}, frameSize: frameSize} }
	for cause, chunks := range map[string][]chunk{
		"empty":             nil,
		"claims 0 bytes":    {sized(0, 1)},
		"claims 4294967295": {sized(1<<32-1, 1)},
		"claims a frame":    {sized(1, 1<<31)},
		"4 KiB boundary":    {sized(1, 1), sized(1, 1)},
		"limit of 64.0 GiB": slices.Repeat([]chunk{sized(maxChunkSize, 1)}, 20000),
	} {
		assert.ErrorContains(t, refused(t, FlashOptions{Source: handmade(t, nil, chunks...)}), cause)
	}
	file := pack(t, oldSlot, nil).file
	le.PutUint32(file[frameHeaderSize+magicSize+4:], 1<<32-1)
	assert.ErrorContains(t, refused(t, FlashOptions{Source: writeFile(t, file)}), "claims 4294967295")
}

func TestSoundFrameWithOtherContentIsNotWritten(t *testing.T) {
	promised := noise(1, blockSize)
	for _, content := range [][]byte{noise(2, blockSize), promised[:100],
		append(bytes.Clone(promised), make([]byte, 16<<20)...)} {
		frame := zstdCommand(t, "--no-content-size", writeFile(t, content))
		c := chunk{
			span: span{0, blockSize, sha256.Sum256(promised)}, frameSize: int64(len(frame)),
			frameCRC: crc32.Checksum(frame, castagnoli),
		}
		assert.ErrorContains(t, refused(t, FlashOptions{Source: handmade(t, frame, c)}), "damaged: chunk 1")
	}
}

func TestLocalFileNeedsNoProofButMeetsThoseGiven(t *testing.T) {
	r := pack(t, noise(1, 1<<20), nil)
	flashed(t, FlashOptions{Source: r.path}, r.raw)
	assert.Equal(t, r.FileSize, flashed(t, FlashOptions{Source: r.path, Checksum: r.Checksum}, r.raw).Fetched)
	assert.ErrorContains(t, refused(t, FlashOptions{Source: r.path, Checksum: sum(nil)}), "wrong checksum")
	assert.ErrorContains(t, refused(t, FlashOptions{Source: r.path, Trusted: []PublicKey{newKey(t).Public()}}),
		"not signed")
	assert.ErrorIs(t, refused(t, FlashOptions{Source: r.path + ".absent"}), os.ErrNotExist)
	assert.ErrorContains(t, refused(t, FlashOptions{Source: t.TempDir()}), "not a release")
}

func TestPlainZstdOfSeveralFramesIsFlashed(t *testing.T) {
	first, second := noise(1, 1000), noise(2, 2<<20)
	skippable := appendField(le.AppendUint32(nil, 0x184D2A50), []byte("size"))
	for _, lead := range [][]byte{nil, skippable} {
		file := slices.Concat(lead, zstdCommand(t, writeFile(t, first)), zstdCommand(t, writeFile(t, second)))
		progress := flashed(t, FlashOptions{
			Source: serveWith(t, static(file)), Checksum: sum(file),
			Accept: func(manifest.Manifest) error { return errors.New("there is no manifest") },
		}, slices.Concat(first, second))
		assert.EqualValues(t, len(first)+len(second), progress.Size)
	}
}

func TestCallerVetoesAnotherBoardsRelease(t *testing.T) {
	wrongBoard := errors.New("wrong board")
	err := refused(t, FlashOptions{Source: pack(t, oldSlot[1:], nil).path, Accept: func(m manifest.Manifest) error {
		assert.Equal(t, exampleManifest(), m)
		return wrongBoard
	}})
	assert.ErrorIs(t, err, wrongBoard)
}

func TestFlashStaysInsideItsExtent(t *testing.T) {
	const offset = 3*blockSize + 512
	r, disk := pack(t, noise(1, 1<<20+5), nil), noise(2, 2<<20)
	dest := writeFile(t, disk)
	copy(disk[offset:], r.raw)
	flashed(t, FlashOptions{Source: r.path, Dest: dest, Offset: offset, Room: r.Size}, disk)
	// With no extent, a longer file keeps no tail.
	flashed(t, FlashOptions{Source: r.path, Dest: dest}, r.raw)
}

func TestUnfitDestinationIsNamed(t *testing.T) {
	r, dir := pack(t, oldSlot, nil), t.TempDir()
	for dest, cause := range map[string]string{r.path: "over itself", dir: "neither a file nor",
		dir + "/absent/slot": "no such file"} {
		_, err := Flash(t.Context(), FlashOptions{Source: r.path, Dest: dest})
		assert.ErrorContains(t, err, cause)
		assert.True(t, retry.IsPermanent(err))
	}
	// Opening writes nothing, so this is safe even if the check is lost.
	_, err := openTarget(FlashOptions{Dest: "/dev/monok8s-absent"}, nil)
	assert.ErrorContains(t, err, "there is no device")

	dest := filepath.Join(dir, "slot")
	_, err = Flash(t.Context(), FlashOptions{Source: writeFile(t, r.raw), Dest: dest})
	assert.Error(t, err)
	assert.NoFileExists(t, dest)
}

func TestFirstBlockIsZeroUntilTheVeryEnd(t *testing.T) {
	r, dest := pack(t, noise(1, 1<<20), nil), writeFile(t, oldSlot)
	checks := 0
	flashed(t, FlashOptions{Source: r.path, Dest: dest, Progress: func(p Progress) {
		if p.Done > 0 && p.Written < p.Size {
			assertWiped(t, dest)
			checks++
		}
	}}, r.raw)
	assert.Greater(t, checks, r.Chunks)
}

func TestDiskThatLosesAWriteIsNoticed(t *testing.T) {
	r, dest := pack(t, noise(1, 1<<20), nil), writeFile(t, oldSlot)
	_, err := Flash(t.Context(), FlashOptions{Source: r.path, Dest: dest, Progress: func(p Progress) {
		if p.Done == p.Size && p.Verified == 0 && len(readFile(t, dest)) == len(r.raw) {
			require.NoError(t, os.WriteFile(dest, flipped(readFile(t, dest), len(r.raw)-1), 0o644))
		}
	}})
	assert.ErrorContains(t, err, "doesn't read back")
	assert.False(t, retry.IsPermanent(err))
	assertWiped(t, dest)
}

func TestCancelledFlashMayBeTriedAgain(t *testing.T) {
	r, dest := pack(t, noise(1, 2<<20), nil), writeFile(t, oldSlot)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Flash(ctx, FlashOptions{Source: r.path, Dest: dest, Progress: func(p Progress) {
		if p.Verified > 0 {
			cancel()
		}
	}})
	assert.ErrorIs(t, err, context.Canceled)
	assert.False(t, retry.IsPermanent(err))
	assertWiped(t, dest)
}
