package image

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image/manifest"
)

// relinked returns a program after a small change: it has new code, and the addresses after that have moved.
func relinked(program []byte) []byte {
	next := slices.Concat(program[:1000], []byte("new code"), program[1000:])
	for at := 2000; at+4 < len(next); at += 200 {
		le.PutUint32(next[at:], le.Uint32(next[at:])+8)
	}
	return next
}

// prose compresses to about a third.
func prose(seed byte, size int) []byte {
	var text []byte
	for _, n := range noise(seed, size/8) {
		text = fmt.Appendf(text, "word%03d ", n)
	}
	return text
}

func gzipped(t *testing.T, level int, plain []byte) []byte {
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, level)
	require.NoError(t, err)
	_, err = w.Write(plain)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.Bytes()
}

// slotOf lays out files as a slot does, with a verity tree and a last block after them.
func slotOf(files ...[]byte) ([]byte, manifest.Manifest) {
	padded := func(data []byte) []byte { return slices.Concat(data, make([]byte, -len(data)&(blockSize-1))) }
	var data, tree []byte
	for _, file := range files {
		data = append(data, padded(file)...)
	}
	for level := data; len(level) > blockSize; tree = slices.Concat(level, tree) {
		var hashes []byte
		for block := range slices.Chunk(level, blockSize) {
			hash := sha256.Sum256(slices.Concat([]byte{0xab}, block))
			hashes = append(hashes, hash[:]...)
		}
		level = padded(hashes)
	}
	m := exampleManifest()
	m.Verity = &manifest.Verity{RootHash: sum(tree)[7:], Salt: "ab", DataSize: int64(len(data))}
	return slices.Concat(data, tree, padded([]byte(m.ID()))), m
}

func packSlot(t *testing.T, key *PrivateKey, files ...[]byte) release {
	t.Helper()
	raw, m := slotOf(files...)
	path := filepath.Join(t.TempDir(), "release.img.zst")
	require.NoError(t, Pack(t.Context(), writeFile(t, raw), path, m, PackOptions{Key: key, Quick: true}))
	info, err := Inspect(t.Context(), path, nil)
	require.NoError(t, err)
	return release{info, path, raw, readFile(t, path)}
}

func diff(t *testing.T, base, next release) []byte {
	t.Helper()
	info, err := Diff(t.Context(), base.path, next.path, filepath.Join(t.TempDir(), "patch"))
	require.NoError(t, err)
	return readFile(t, info.File)
}

// patching returns the options of a node that has base, and a count of the bytes that its server sends.
func patching(t *testing.T, base, next release, patch http.HandlerFunc) (FlashOptions, *atomic.Int64) {
	var sent atomic.Int64
	url := serveWith(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".patch") {
			patch(countingWriter{w, &sent}, r)
		} else {
			static(next.file)(countingWriter{w, &sent}, r)
		}
	})
	return FlashOptions{
		Source: url, Patch: PatchURL(url, base.Manifest), IndexChecksum: next.IndexChecksum,
		Dest: filepath.Join(t.TempDir(), "slot"), Reuse: []Extent{{Path: writeFile(t, base.raw)}}, TempDir: t.TempDir(),
	}, &sent
}

// captureLog collects the log until the test ends.
func captureLog(t testing.TB) *bytes.Buffer {
	var log bytes.Buffer
	before := slog.Default()
	t.Cleanup(func() { slog.SetDefault(before) })
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	return &log
}
