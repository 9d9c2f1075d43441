package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"

	"monok8s.io/monok8s/internal/retry"
)

// Extent is a part of a file or device. A Size of 0 runs to its end.
type Extent struct {
	Path         string
	Offset, Size int64
}

// localCopies knows which of a release's chunks can be copied locally. The zero value has none.
type localCopies struct {
	pace  *pacer
	files []*os.File
	// places is keyed by chunk number.
	places map[int]place
	buffer []byte
	tree   *verityTree
}

type place struct {
	// file is nil for a chunk of the verity tree.
	file   *os.File
	offset int64
	// inPlace is set when the copy is already at the chunk's destination.
	inPlace bool
	// fetch is set when the chunk's frame is still needed for the file's checksum.
	fetch bool
}

// find cuts each of o.Reuse as Pack would, and looks for the given chunks.
func (l *localCopies) find(ctx context.Context, o FlashOptions, chunks []chunk) error {
	l.places = map[int]place{}
	if len(o.Reuse) == 0 {
		return nil
	}
	wanted := map[checksum][]int{}
	for number, c := range chunks {
		wanted[c.hash] = append(wanted[c.hash], number)
	}
	whole := o.NeedsWholeDownload()
	for _, extent := range o.Reuse {
		isDest := SameFile(extent.Path, o.Dest)
		if whole && !o.isDest(extent) {
			continue
		}
		file, size, err := l.open(extent.Path)
		if errors.Is(err, fs.ErrNotExist) && extent.Path == o.Dest {
			continue // The first attempt of a flash that may be resumed.
		} else if err != nil {
			return retry.Permanent(fmt.Errorf("looking for chunks to reuse: %w", err))
		}
		if extent.Size > 0 {
			size = min(size, extent.Offset+extent.Size)
		}
		content := &extentReader{ctx, l, file, extent.Offset, min(size, extent.Offset+maxImageSize)}
		err = eachChunk(ctx, content, func(offset int64, data []byte) bool {
			offset += extent.Offset
			for _, number := range wanted[sha256.Sum256(data)] {
				goal := o.Offset + chunks[number].offset
				// Chunks are written in order, so a copy before the goal is overwritten by then.
				overwritten := isDest && offset < goal && offset+int64(len(data)) > o.Offset
				inPlace := isDest && offset == goal
				if _, known := l.places[number]; inPlace || !known && !overwritten && !whole {
					l.places[number] = place{file, offset, inPlace, whole}
				}
			}
			return true
		})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			// A slot with a bad block must not prevent the flash that replaces it.
			slog.Warn("fetching the chunks that can't be read locally", "error", err)
		}
	}
	if !whole {
		l.findRepeats(o, chunks, wanted)
	}
	return nil
}

// repeatDistance is more than the data that can be buffered on its way to the disk.
const repeatDistance = 6 * batchSize

// findRepeats copies a chunk that occurs twice in the release, as those of ctl do, from its first occurrence.
func (l *localCopies) findRepeats(o FlashOptions, chunks []chunk, numbers map[checksum][]int) {
	dest, _, err := l.open(o.Dest)
	if err != nil {
		return // They are fetched.
	}
	for number, c := range chunks {
		first := chunks[numbers[c.hash][0]]
		if _, known := l.places[number]; !known && first.offset > 0 && c.offset-first.offset >= repeatDistance {
			l.places[number] = place{file: dest, offset: o.Offset + first.offset}
		}
	}
}

// derive plans to compute the verity tree's missing chunks from the data before them.
func (l *localCopies) derive(o FlashOptions, h *head) {
	if len(o.Reuse) == 0 || !isURL(o.Source) || o.NeedsWholeDownload() {
		return
	}
	tree := l.tree // A patch that failed has begun it.
	if tree == nil {
		tree = newVerityTree(h.index)
	}
	for number, c := range h.chunks {
		if _, known := l.places[number]; !known && tree.holds(c.span) {
			l.places[number], l.tree = place{}, tree
		}
	}
}

func (l *localCopies) open(path string) (file *os.File, size int64, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !holdsBlocks(info) {
		return nil, 0, fmt.Errorf("%s is neither a file nor a block device", path)
	}
	if file, err = openUncached(path); err != nil {
		return nil, 0, err
	}
	l.files = append(l.files, file)
	if size = info.Size(); !info.Mode().IsRegular() {
		size, err = deviceSize(file)
	}
	return file, size, err
}

// extentReader reads a local file in order.
type extentReader struct {
	ctx         context.Context
	local       *localCopies
	file        *os.File
	offset, end int64
}

func (r *extentReader) Read(p []byte) (int, error) {
	if r.offset >= r.end {
		return 0, io.EOF
	}
	data, err := diskReader{r.file, r.local.pace}.read(r.ctx, &r.local.buffer, r.offset,
		min(int64(len(p)), r.end-r.offset, longestCut))
	if err != nil {
		return 0, err
	}
	r.offset += int64(len(data))
	return copy(p, data), nil
}

// read fills data with a chunk, and reports whether it could. The hash is
// checked again, as the copy may have changed since it was found.
func (l *localCopies) read(ctx context.Context, number int, want span, data []byte) (place, bool) {
	at, ok := l.places[number]
	if !ok {
		return at, false
	}
	var found []byte
	var err error
	if at.file == nil {
		err = l.tree.fill(ctx, want, data)
	} else {
		found, err = diskReader{at.file, l.pace}.read(ctx, &l.buffer, at.offset, want.size)
	}
	copy(data, found)
	return at, err == nil && sha256.Sum256(data) == want.hash
}

// nearby is how many unneeded bytes are fetched to save a request.
const nearby = 16 << 10

// endOfRequest returns where a request that starts with a chunk's frame should end.
func (l *localCopies) endOfRequest(chunks []chunk, number int) int64 {
	end := chunks[number].frameEnd()
	for number++; number < len(chunks) && chunks[number].frameOffset-end <= nearby; number++ {
		if at, ok := l.places[number]; !ok || at.fetch {
			end = chunks[number].frameEnd()
		}
	}
	return end
}

func (l *localCopies) close() {
	for _, file := range l.files {
		file.Close()
	}
}
