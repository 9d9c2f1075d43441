package repository

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"monok8s.io/monok8s/internal/durable"
)

const (
	// cacheFormat is part of a cache's name, so a release never reads a cache of another format.
	cacheFormat = 1
	// maxIndexed limits the chunks that are found again in any file. The index also leaves out those below
	// chunkSizes.MinSize, so that memory doesn't grow with the number of files.
	maxIndexed = 150_000
	// lastTrees is the note with the chunks of the last backup's trees.
	lastTrees = "trees"
)

// cache is a folder on the node with what it has sent: the entries of each source as they last were, and a note with
// the chunks of each pack that no backup needs yet. Nothing in it is used unless the destination has its pack.
type cache string

// openCache deletes the caches of other settings. A pack for other recipients must never be used again.
func openCache(parent string, settings ...string) (cache, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", fmt.Errorf("making the cache: %w", err)
	}
	own := filepath.Join(parent, fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%d %q", cacheFormat, settings))))
	others, err := filepath.Glob(filepath.Join(parent, strings.Repeat("[0-9a-f]", 16)))
	unfinished, _ := filepath.Glob(own + "/*/.*.tmp") // The pattern is well-formed.
	for _, other := range slices.Concat(others, unfinished, []string{own + "/held"}) {
		if other != own {
			err = errors.Join(err, os.RemoveAll(other))
		}
	}
	for _, folder := range []string{"entries", "notes", "held"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(own, folder), 0o700))
	}
	return cache(own), err
}

func (c cache) entriesOf(s Source) string {
	return fmt.Sprintf("%s/entries/%.12x", c, sha256.Sum256([]byte(string(s.Kind)+s.Path)))
}

func (c cache) held(pack string) string { return filepath.Join(string(c), "held", pack) }

func (c cache) names(folder string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(string(c), folder)) // A cache that can't be read is empty.
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// note isn't synced. After a power cut, a pack whose note doesn't match its checksum is only sent again.
func (c cache) note(name string, chunks []chunk) {
	data, _ := json.Marshal(chunks) // These are plain structs.
	checksum := sha256.Sum256(data)
	_ = os.WriteFile(filepath.Join(string(c), "notes", name), append(data, checksum[:]...), 0o600)
}

func (c cache) readNote(name string) (chunks []chunk) {
	data, _ := os.ReadFile(filepath.Join(string(c), "notes", name)) // A note that can't be read is empty.
	end := len(data) - sha256.Size
	if end < 0 || sha256.Sum256(data[:end]) != sum(data[end:]) || json.Unmarshal(data[:end], &chunks) != nil {
		return nil
	}
	return chunks
}

func readEntries(file string, visit func(*entry) error) error {
	return decompress(file, func(stream io.Reader) error { return eachEntry(stream, visit) })
}

func verifyEntries(file string) error {
	return decompress(file, func(stream io.Reader) error {
		_, err := io.Copy(io.Discard, stream)
		return err
	})
}

func decompress(file string, read func(io.Reader) error) error {
	compressed, err := os.Open(file)
	if err != nil {
		return err
	}
	defer compressed.Close()
	stream, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(1<<20))
	if err != nil {
		return err
	}
	defer stream.Close()
	return read(stream)
}

// writeEntries replaces a file only if fill succeeds.
func writeEntries(file string, fill func(add func(*entry) error) error) error {
	return durable.Write(file, 0o600, func(f *os.File) error {
		stream, err := zstd.NewWriter(f, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithWindowSize(256<<10))
		if err != nil {
			return err
		}
		encoder := json.NewEncoder(stream)
		return cmp.Or(fill(func(e *entry) error { return encoder.Encode(e) }), stream.Close())
	})
}

// load returns where the chunks that it knows are, and how many bytes of each pack are still in use. It leaves out the
// packs that the destination doesn't have.
func (c cache) load(stored map[string]int64) (index map[sum]location, inUse map[string]int64) {
	index, inUse = map[sum]location{}, map[string]int64{}
	add := func(chunks []chunk, least int) {
		for _, one := range chunks {
			if stored[one.Pack] == 0 {
				continue
			}
			inUse[one.Pack] += int64(one.Size)
			if _, known := index[one.Sum]; !known && int(one.Size) >= least && len(index) < maxIndexed {
				index[one.Sum] = one.location
			}
		}
	}
	// The notes go first, because nothing but the index finds their chunks again.
	for _, name := range c.names("notes") {
		add(c.readNote(name), 0)
	}
	for _, name := range c.names("entries") {
		// The checksum of a file comes at its end, so nothing of it is used before that.
		file := filepath.Join(string(c), "entries", name)
		if verifyEntries(file) != nil ||
			readEntries(file, func(e *entry) error { add(e.Chunks, chunkSizes.MinSize); return nil }) != nil {
			_ = os.Remove(file) // Its source is read again.
		}
	}
	return index, inUse
}

// finish forgets what a backup of these sources has made needless.
func (c cache) finish(sources []Source) (err error) {
	var trees []chunk
	kept := map[string]bool{}
	for _, s := range sources {
		trees, kept[c.entriesOf(s)] = append(trees, s.Tree...), true
	}
	for _, folder := range []string{"entries", "notes"} {
		for _, name := range c.names(folder) {
			if file := filepath.Join(string(c), folder, name); !kept[file] {
				err = errors.Join(err, os.Remove(file))
			}
		}
	}
	c.note(lastTrees, trees)
	return err
}
