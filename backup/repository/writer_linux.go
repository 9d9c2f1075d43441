package repository

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"

	chunkers "github.com/PlakarKorp/go-cdc-chunkers"
	_ "github.com/PlakarKorp/go-cdc-chunkers/chunkers/fastcdc"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/backup/destination"
)

// chunkSizes make a write to one page of a database cost about 128 KiB. Tests make them smaller.
var chunkSizes = chunkers.ChunkerOpts{MinSize: 32 << 10, NormalSize: 128 << 10, MaxSize: 1 << 20}

// Options say how a node writes its backups.
type Options struct {
	Store destination.Store
	// Series must have no other writer.
	Series     string
	Recipients []string
	Retention  Retention
	// Cache is a folder for this package alone. Spare is the room that it leaves on that folder's disk.
	Cache string
	Spare int64
}

// Writer writes one backup. It is for one goroutine, and must be closed.
type Writer struct {
	Options
	// ctx is that of the packs that are being sent, which outlast the call that has filled them.
	ctx     context.Context //nolint:containedctx // As above.
	cancel  context.CancelFunc
	earlier []Summary
	packer  *packer
	chunker *chunkers.Chunker
	index   map[sum]location
	// usable are the packs that the destination has or will have, and needed those that this backup refers to.
	usable, needed map[string]bool
	// spared are the packs of the sources that this backup lacks. The next backup will need them.
	spared map[string]bool
	// scanned has the files of entries whose last scan in this backup has succeeded.
	scanned map[string]bool
}

// Begin starts a backup.
func Begin(ctx context.Context, o Options) (*Writer, error) {
	recipients, err := ParseRecipients(o.Recipients...)
	if err != nil {
		return nil, err
	}
	c, err := openCache(o.Cache, append([]string{o.Store.String(), o.Series}, o.Recipients...)...)
	if err != nil {
		return nil, err
	}
	w := &Writer{Options: o, usable: map[string]bool{}, needed: map[string]bool{}}
	w.spared, w.scanned = map[string]bool{}, map[string]bool{}
	w.packer = &packer{store: o.Store, series: o.Series, recipients: recipients, cache: c, spare: o.Spare}
	if w.chunker, err = chunkers.NewChunker("fastcdc-v1.0.0", nil, new(chunkSizes)); err != nil {
		return nil, err
	}
	if w.earlier, err = List(ctx, o.Store, o.Series); err != nil {
		return nil, err
	}
	sizes, err := w.packSizes(ctx)
	if err != nil {
		return nil, err
	}
	var inUse map[string]int64
	w.index, inUse = c.load(sizes)
	// A full destination gets no Commit, so this is its only chance to be freed. Prune reports a failure that lasts.
	_ = o.Retention.prune(ctx, o.Store, o.Series, w.earlier, maps.Keys(inUse))
	for pack, size := range sizes {
		resized := slices.ContainsFunc(w.earlier, func(s Summary) bool { return cmp.Or(s.Packs[pack], size) != size })
		// A node can't read a pack to shrink it. So it sends the rest of a mostly dead one again, and lets it expire.
		w.usable[pack] = !resized && inUse[pack] > size/4-1024
	}
	w.ctx, w.cancel = context.WithCancel(ctx)
	w.packer.start()
	return w, nil
}

func (w *Writer) packSizes(ctx context.Context) (map[string]int64, error) {
	objects, err := w.Store.List(ctx, path.Join(packsFolder, w.Series))
	sizes := map[string]int64{}
	for _, object := range objects {
		sizes[path.Base(object.Name)] = object.Size
	}
	return sizes, err
}

// Close ends a backup. If that isn't committed, the next one uses what it has sent.
func (w *Writer) Close() {
	w.cancel()
	w.packer.sending.Wait()
	for name := range w.packer.held {
		_ = os.Remove(w.packer.cache.held(name)) // The next backup removes what is left.
	}
}

// Hold runs work, and sends what that has saved only afterwards. So the time that it takes doesn't depend on the link.
func (w *Writer) Hold(work func() error) error {
	if err := w.packer.drain(w.ctx); err != nil {
		return err
	}
	w.packer.hold(true)
	err := work()
	w.packer.hold(false)
	return cmp.Or(w.packer.drain(w.ctx), err)
}

// save stores a stream that starts at an offset of its file. before has the chunks that the file had the last time.
func (w *Writer) save(
	ctx context.Context, stream io.Reader, at int64, before map[sum]location,
) (chunks []chunk, err error) {
	for w.chunker.Reset(stream); ctx.Err() == nil; {
		data, readErr := w.chunker.Next()
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return nil, readErr
		}
		if len(data) > 0 {
			c := chunk{At: at, Sum: sha256.Sum256(data)}
			if c.location, err = w.locate(data, c.Sum, before); err != nil {
				return nil, err
			}
			chunks, at = append(chunks, c), at+int64(len(data))
		}
		if readErr != nil {
			return chunks, nil
		}
	}
	return nil, ctx.Err()
}

func (w *Writer) locate(data []byte, hash sum, before map[sum]location) (location, error) {
	for _, known := range []location{before[hash], w.index[hash]} {
		if w.usable[known.Pack] {
			return known, nil
		}
	}
	at, err := w.packer.add(w.ctx, data, hash)
	if w.usable[at.Pack] = true; len(data) >= chunkSizes.MinSize && len(w.index) < maxIndexed {
		w.index[hash] = at
	}
	return at, err
}

// savePiped stores what fill writes.
func (w *Writer) savePiped(ctx context.Context, fill func(io.Writer) error, before map[sum]location) ([]chunk, error) {
	reader, writer := io.Pipe()
	filled := make(chan error)
	go func() {
		buffered := bufio.NewWriterSize(writer, 64<<10)
		err := cmp.Or(fill(buffered), buffered.Flush())
		writer.Close()
		filled <- err
	}()
	chunks, err := w.save(ctx, reader, 0, before)
	reader.Close()
	return chunks, cmp.Or(err, <-filled)
}

// ScanStream is Scan for a source that is one file, which fill writes.
func (w *Writer) ScanStream(ctx context.Context, s Source, fill func(io.Writer) error) (err error) {
	file := w.packer.cache.entriesOf(s)
	defer func() { w.scanned[file] = err == nil }()
	var before map[sum]location
	_ = readEntries(file, func(e *entry) error { before = e.locations(); return nil }) // There may be none.
	e := &entry{Path: name(s.Name), Mode: unix.S_IFREG | 0o600}
	if e.Chunks, err = w.savePiped(ctx, fill, before); err != nil {
		return err
	}
	for _, c := range e.Chunks {
		e.Size += int64(c.Size)
	}
	return writeEntries(file, func(add func(*entry) error) error { return add(e) })
}

// Commit writes the backup of some sources, each as its last scan found it. It leaves out the content of a source that
// has an Error. summary needs its Node, Created and Cluster.
func (w *Writer) Commit(
	ctx context.Context, summary Summary, config *v1alpha1.MonoKSConfig, sources []Source,
) (Summary, error) {
	summary.Format, summary.ID, summary.Packs = Format, nextID(w.Series, w.earlier, summary.Created), map[string]int64{}
	for i := range sources {
		if sources[i].Error != "" {
			summary.Lacks++
			_ = readEntries(w.packer.cache.entriesOf(sources[i]), func(e *entry) error { // There may be none.
				addPacks(w.spared, e.Chunks)
				return nil
			})
		} else if err := w.saveTree(ctx, &sources[i]); err != nil {
			return summary, err
		}
		summary.Files, summary.Bytes = summary.Files+sources[i].Files, summary.Bytes+sources[i].Bytes
	}
	if w.packer.open != nil {
		w.packer.close(w.ctx)
	}
	if err := w.packer.drain(ctx); err != nil {
		return summary, err
	}
	sizes, err := w.packSizes(ctx)
	if err != nil {
		return summary, err
	}
	for pack := range w.needed {
		if summary.Packs[pack] = sizes[pack]; sizes[pack] == 0 {
			return summary, fmt.Errorf("%s has lost %s during the backup; does a copy of this node write there too?",
				w.Store, packObject(w.Series, pack))
		}
	}
	manifest, _ := json.Marshal(Manifest{Format, summary.ID, config, sources}) // These are plain structs.
	idle := <-w.packer.sealers
	defer func() { w.packer.sealers <- idle }()
	sealed, err := idle.seal(manifest, w.packer.recipients)
	if err == nil {
		err = w.Store.Put(ctx, summary.ID.object(manifestSuffix), sealed)
	}
	if err != nil {
		return summary, err
	}
	summary.Sent = w.packer.sent + int64(len(sealed))
	plain := storedSummary{summary, sha256.Sum256(sealed)}.encode()
	if err := w.Store.Put(ctx, summary.ID.object(summarySuffix), plain); err != nil {
		return summary, err
	}
	_ = w.packer.cache.finish(sources) // What is left only takes room.
	return summary, nil
}

// Prune applies the retention. Call it after Commit.
func (w *Writer) Prune(ctx context.Context) error {
	all, err := List(ctx, w.Store, w.Series)
	if err != nil {
		return err
	}
	return w.Retention.prune(ctx, w.Store, w.Series, all, maps.Keys(w.spared))
}

func addPacks(packs map[string]bool, chunks []chunk) {
	for _, c := range chunks {
		packs[c.Pack] = true
	}
}

func (w *Writer) saveTree(ctx context.Context, s *Source) (err error) {
	file := w.packer.cache.entriesOf(*s)
	if !w.scanned[file] {
		return fmt.Errorf("%s has not been read to its end", s)
	}
	s.Files, s.Bytes = 0, 0
	s.Tree, err = w.savePiped(ctx, func(stream io.Writer) error {
		encoder := json.NewEncoder(stream)
		return readEntries(file, func(e *entry) error {
			addPacks(w.needed, e.Chunks)
			s.Files, s.Bytes, e.Stamp = s.Files+1, s.Bytes+e.Size, [3]int64{}
			return encoder.Encode(e)
		})
	}, nil)
	addPacks(w.needed, s.Tree)
	return err
}
