package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Scan saves the files of a source's folder that have changed since its last scan, in this backup or an earlier one.
// Files may change meanwhile. A second scan, while nothing writes, then has little left to read.
func (w *Writer) Scan(ctx context.Context, s Source, dir string) error {
	file := w.packer.cache.entriesOf(s)
	w.scanned[file] = false
	top, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer top.Close()
	next, stop := iter.Pull(func(yield func(*entry) bool) {
		// Without the earlier entries, every file is read.
		_ = readEntries(file, func(e *entry) error {
			if !yield(e) {
				return io.EOF
			}
			return nil
		})
	})
	defer stop()
	scan := scanner{Writer: w, nextEarlier: next, links: map[inode]name{}}
	scan.earlier, _ = next()
	var failure error
	err = writeEntries(file, func(add func(*entry) error) error {
		var last *entry
		scan.add = func(e *entry) error {
			last = e
			return add(e)
		}
		failure = scan.visit(ctx, int(top.Fd()), ".", ".")
		// A scan that fails keeps its entries, and the earlier ones after them, so that the next one goes on from there.
		for ; failure != nil && scan.earlier != nil; scan.earlier, _ = next() {
			if last == nil || compareInScan(last.Path, scan.earlier.Path) < 0 {
				if err := add(scan.earlier); err != nil {
					return err
				}
			}
		}
		return nil
	})
	err = cmp.Or(failure, err)
	w.scanned[file] = err == nil
	return err
}

type scanner struct {
	*Writer
	add func(*entry) error
	// earlier is the first entry of the last scan that this one has not passed.
	earlier     *entry
	nextEarlier func() (*entry, bool)
	device      uint64
	links       map[inode]name
}

type inode struct{ device, number uint64 }

func (e *entry) setStat(stat unix.Stat_t) {
	e.Mode, e.UID, e.GID, e.Modified = stat.Mode, stat.Uid, stat.Gid, [2]int64{stat.Mtim.Sec, stat.Mtim.Nsec}
	if e.is(unix.S_IFREG) {
		e.Size, e.Stamp = stat.Size, [3]int64{int64(stat.Ino), stat.Ctim.Sec, stat.Ctim.Nsec}
	}
}

// isSettled reports whether the next change of a file is sure to give it another time.
func isSettled(changed unix.Timespec) bool {
	step := 20 * time.Millisecond // This is more than a tick of the kernel's clock.
	if changed.Nsec == 0 {        // Some file systems have only seconds.
		step += 2 * time.Second
	}
	return time.Since(time.Unix(changed.Unix())) > step
}

func (s *scanner) earlierAt(path name) *entry {
	for s.earlier != nil && compareInScan(s.earlier.Path, path) < 0 {
		s.earlier, _ = s.nextEarlier()
	}
	if s.earlier != nil && s.earlier.Path == path {
		return s.earlier
	}
	return new(entry)
}

// visit saves an entry of an open folder. It follows no link, so a pod can't lead it out of its volume. An entry that
// goes away, or becomes another kind, is left out.
func (s *scanner) visit(ctx context.Context, parent int, base string, at name) error {
	var stat unix.Stat_t
	err := cmp.Or(ctx.Err(), unix.Fstatat(parent, base, &stat, unix.AT_SYMLINK_NOFOLLOW))
	if err == nil {
		err = s.visitKnown(ctx, parent, base, at, stat)
	}
	errno, isOwn := err.(syscall.Errno) //nolint:errorlint // The error of an entry below is wrapped already.
	switch {
	case !isOwn:
		return err
	case at != "." && (errno == unix.ENOENT || errno == unix.ELOOP || errno == unix.ENOTDIR):
		return nil
	}
	return fmt.Errorf("%q: %w", at, errno)
}

func (s *scanner) visitKnown(ctx context.Context, parent int, base string, at name, stat unix.Stat_t) (err error) {
	e, id := &entry{Path: at}, inode{stat.Dev, stat.Ino}
	e.setStat(stat)
	if at == "." {
		s.device = stat.Dev
	}
	isLinked := stat.Nlink > 1 && !e.is(unix.S_IFDIR)
	switch earlier := s.earlierAt(at); {
	case e.is(unix.S_IFSOCK):
		return nil
	case isLinked && s.links[id] != "":
		e.SameAs, e.Size, e.Stamp = s.links[id], 0, [3]int64{}
		return s.add(e)
	case e.is(unix.S_IFREG):
		err = s.readFile(ctx, parent, base, e, earlier)
	default:
		e.Device = stat.Rdev
		if e.Xattrs, err = readXattrs(through(parent, base)); err == nil && e.is(unix.S_IFLNK) {
			target := make([]byte, unix.PathMax)
			var n int
			n, err = unix.Readlinkat(parent, base, target)
			e.Target = name(target[:max(n, 0)])
		}
	}
	if err == nil {
		err = s.add(e)
	}
	if err == nil && isLinked {
		s.links[id] = at
	}
	if err != nil || !e.is(unix.S_IFDIR) || stat.Dev != s.device { // Another file system is not entered.
		return err
	}
	return s.visitFolder(ctx, parent, base, at)
}

func openIn(parent int, base string, flags int) (*os.File, error) {
	flags |= unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	fd, err := unix.Openat(parent, base, flags|unix.O_NOATIME, 0)
	if errors.Is(err, unix.EPERM) { // Only a file's owner and root may spare the flash that write.
		fd, err = unix.Openat(parent, base, flags, 0)
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), base), nil
}

func (s *scanner) visitFolder(ctx context.Context, parent int, base string, at name) error {
	folder, err := openIn(parent, base, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	slices.Sort(names)
	for _, child := range names {
		if err == nil {
			err = s.visit(ctx, int(folder.Fd()), child, name(path.Join(string(at), child)))
		}
	}
	return err
}

func (s *scanner) readFile(ctx context.Context, parent int, base string, e, earlier *entry) error {
	isGone := func(c chunk) bool { return !s.usable[c.Pack] }
	if e.Stamp == earlier.Stamp && e.Size == earlier.Size && !slices.ContainsFunc(earlier.Chunks, isGone) {
		e.Chunks, e.Xattrs = earlier.Chunks, earlier.Xattrs
		return nil
	}
	file, err := openIn(parent, base, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	fd := int(file.Fd())
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil { // Another file may have been renamed to this name meanwhile.
		return err
	}
	if e.setStat(stat); !e.is(unix.S_IFREG) {
		return unix.ENOENT
	}
	// A write to a mapped page changes the stamp only if the page is clean. So the dirty ones are written out first.
	const writeAndWait = unix.SYNC_FILE_RANGE_WAIT_BEFORE | unix.SYNC_FILE_RANGE_WRITE | unix.SYNC_FILE_RANGE_WAIT_AFTER
	if !isSettled(stat.Ctim) || unix.SyncFileRange(fd, 0, 0, writeAndWait) != nil {
		e.Stamp = [3]int64{}
	}
	_ = unix.Fadvise(fd, 0, 0, unix.FADV_NOREUSE) // It only asks the kernel to keep the pods' own cache.
	if e.Xattrs, err = readXattrs(through(parent, base)); err != nil {
		return err
	}
	before := earlier.locations()
	for at := int64(0); at < e.Size; {
		start, err := unix.Seek(fd, at, unix.SEEK_DATA)
		if err == nil {
			at, err = unix.Seek(fd, start, unix.SEEK_HOLE)
		}
		if errors.Is(err, unix.ENXIO) { // The rest is a hole.
			break
		} else if err != nil {
			return err
		}
		chunks, err := s.save(ctx, io.NewSectionReader(file, start, max(min(at, e.Size)-start, 0)), start, before)
		if err != nil {
			return err
		}
		e.Chunks = append(e.Chunks, chunks...)
	}
	return nil
}

func (e *entry) locations() map[sum]location {
	all := make(map[sum]location, len(e.Chunks))
	for _, c := range e.Chunks {
		all[c.Sum] = c.location
	}
	return all
}

func readXattrs(path string) (all []attribute, err error) {
	const largest = 64 << 10
	if size, err := unix.Llistxattr(path, nil); size == 0 || errors.Is(err, unix.ENOTSUP) {
		return nil, nil
	}
	buffer := make([]byte, largest)
	size, err := unix.Llistxattr(path, buffer)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(strings.FieldsFuncSeq(string(buffer[:size]), func(r rune) bool { return r == 0 })) {
		if size, err = unix.Lgetxattr(path, key, buffer); err == nil {
			all = append(all, attribute{name(key), slices.Clone(buffer[:size])})
		} else if !errors.Is(err, unix.ENODATA) {
			return nil, err
		}
	}
	return all, nil
}
