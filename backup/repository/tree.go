package repository

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"monok8s.io/monok8s/internal/text"
)

var errBadTree = errors.New("has a damaged list of files")

// treeReader reads a list of chunks as one stream.
type treeReader struct {
	fetch   func(name string) (pack, error)
	chunks  []chunk
	rest    []byte
	last    pack
	failure error
}

func (r *treeReader) Read(into []byte) (int, error) {
	for len(r.rest) == 0 && r.failure == nil {
		if len(r.chunks) == 0 {
			return 0, io.EOF
		}
		if next := r.chunks[0].Pack; path.Base(r.last.object) != next {
			r.last, r.failure = r.fetch(next)
		}
		if r.failure == nil {
			r.rest, r.failure = r.last.cut(r.chunks[0])
		}
		r.chunks = r.chunks[1:]
	}
	n := copy(into, r.rest)
	r.rest = r.rest[n:]
	return n, r.failure
}

// walk is walkTree for a source of the backup.
func (b *Backup) walk(ctx context.Context, s Source, visit, leave func(*entry) error) error {
	tree := &treeReader{chunks: s.Tree, fetch: func(name string) (pack, error) { return b.fetchPack(ctx, name) }}
	err := walkTree(tree, visit, leave)
	if errors.Is(err, errBadTree) {
		err = DamageError{b.ID.object(manifestSuffix), text.Printable(text.Truncate(err.Error(), 200))}
	}
	return cmp.Or(tree.failure, err)
}

// eachEntry calls visit for each entry of a stream, until that or the stream fails.
func eachEntry(stream io.Reader, visit func(*entry) error) error {
	for decoder := json.NewDecoder(stream); ; {
		e := new(entry)
		if err := decoder.Decode(e); err == io.EOF { // An error that only wraps io.EOF is a broken connection.
			return nil
		} else if err != nil {
			return fmt.Errorf("%w: %w", errBadTree, err)
		}
		if err := visit(e); err != nil {
			return err
		}
	}
}

// walkTree calls visit for each entry, and leave for each folder after its content. It accepts only what a scan can
// write. So no path comes twice or leads through a link, and a forged entry can't take the place of an earlier one.
func walkTree(stream io.Reader, visit, leave func(*entry) error) error {
	var last *entry
	var folders []*entry
	leaveUpTo := func(parent name) (err error) {
		for err == nil && len(folders) > 0 && folders[len(folders)-1].Path != parent {
			err, folders = leave(folders[len(folders)-1]), folders[:len(folders)-1]
		}
		return err
	}
	err := eachEntry(stream, func(e *entry) error {
		parent := name(path.Dir(string(e.Path)))
		hasParent := parent == "." || slices.ContainsFunc(folders, func(f *entry) bool { return f.Path == parent })
		if !e.isWellFormed() || !hasParent || last != nil && compareInScan(last.Path, e.Path) >= 0 {
			return fmt.Errorf("%w, at %.80q", errBadTree, e.Path)
		}
		if err := leaveUpTo(parent); err != nil {
			return err
		}
		if last = e; e.is(syscall.S_IFDIR) {
			folders = append(folders, e)
		}
		return visit(e)
	})
	if err != nil {
		return err
	}
	return leaveUpTo("")
}

func (e *entry) isWellFormed() bool {
	isOutside := func(c chunk) bool {
		return c.At < 0 || c.Size < 0 || int(c.Size) > packSize || c.At > e.Size-int64(c.Size)
	}
	switch {
	case !e.Path.isInside(), e.Path == "." && !e.is(syscall.S_IFDIR):
		return false
	case e.SameAs != "" && (!e.SameAs.isInside() || e.is(syscall.S_IFDIR)):
		return false
	}
	return len(e.Chunks) == 0 || e.is(syscall.S_IFREG) && e.Size > 0 && !slices.ContainsFunc(e.Chunks, isOutside)
}

func (n name) isInside() bool {
	plain := string(n)
	return filepath.IsLocal(plain) && path.Clean(plain) == plain && !strings.Contains(plain, "\x00")
}

// compareInScan orders two paths as a scan meets them.
func compareInScan(a, b name) int {
	key := func(n name) string {
		if n == "." {
			return ""
		}
		return strings.ReplaceAll(string(n), "/", "\x00")
	}
	return strings.Compare(key(a), key(b))
}

func ignoreEntry(*entry) error { return nil }
