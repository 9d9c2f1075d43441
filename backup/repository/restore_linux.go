package repository

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/durable"
)

// Restore fills a folder with a source, and syncs it. The folder must be empty, or be left from an earlier call for the
// same source. It then fetches only the data that the folder lacks.
func (b *Backup) Restore(ctx context.Context, s Source, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	// New files would inherit the ACLs that the folder has from its parent. Most folders have none.
	_ = unix.Removexattr(dir, "system.posix_acl_default")
	_ = unix.Removexattr(dir, "system.posix_acl_access")
	r := &restorer{root: root}
	defer func() { _ = r.closeFile() }() // A file is still open only after a failure.
	// A file gets its time last, and only once its data is on the disk. So a file with its time is finished.
	end := func(batch []*entry) error {
		err := cmp.Or(r.closeFile(), durable.SyncFileSystem(dir))
		for _, e := range batch {
			if err == nil && !e.is(unix.S_IFDIR) {
				err = r.setMetadata(e)
			}
		}
		return err
	}
	if err := b.read(ctx, s, visitor{begin: r.create, write: r.write, end: end}); err != nil {
		return err
	}
	// Folders come last, because new files would change their times and inherit their ACLs.
	err = b.walk(ctx, s, ignoreEntry, r.setMetadata)
	return cmp.Or(err, durable.SyncFileSystem(dir))
}

type restorer struct {
	root *os.Root
	// file is the one that was written last.
	file *os.File
	of   *entry
}

func (r *restorer) create(e *entry) (skip bool, err error) {
	name := string(e.Path)
	old, missing := r.root.Lstat(name)
	isBegun := missing == nil && e.is(unix.S_IFREG) && e.SameAs == "" && old.Mode().IsRegular() && old.Size() == e.Size
	switch {
	case missing == nil && e.is(unix.S_IFDIR) && old.IsDir():
		return false, nil
	case isBegun && old.ModTime().Equal(time.Unix(e.Modified[0], e.Modified[1])):
		return true, nil
	case isBegun:
		return false, r.dropWritten(e)
	case missing == nil:
		if err := r.root.Remove(name); err != nil {
			return false, err
		}
	}
	switch {
	case e.SameAs != "":
		return true, r.root.Link(string(e.SameAs), name)
	case e.is(unix.S_IFDIR):
		return false, r.root.Mkdir(name, 0o700)
	case e.is(unix.S_IFLNK):
		return false, r.root.Symlink(string(e.Target), name)
	case e.is(unix.S_IFREG):
		file, err := r.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return false, err
		}
		return false, cmp.Or(file.Truncate(e.Size), file.Close())
	}
	return false, r.inParent(e, func(parent int, base string) error {
		return unix.Mknodat(parent, base, e.Mode&unix.S_IFMT|0o600, int(e.Device))
	})
}

// dropWritten removes the chunks from an entry that its unfinished file has already.
func (r *restorer) dropWritten(e *entry) error {
	file, err := r.root.Open(string(e.Path))
	if err != nil {
		return err
	}
	defer file.Close()
	var data []byte
	e.Chunks = slices.DeleteFunc(e.Chunks, func(c chunk) bool {
		data = slices.Grow(data[:0], int(c.Size))[:c.Size]
		_, err := file.ReadAt(data, c.At)
		return err == nil && sha256.Sum256(data) == c.Sum
	})
	return nil
}

func (r *restorer) write(e *entry, at int64, data []byte) (err error) {
	if r.of != e {
		if err := r.closeFile(); err != nil {
			return err
		}
		if r.file, err = r.root.OpenFile(string(e.Path), os.O_WRONLY, 0); err != nil {
			return err
		}
		r.of = e
	}
	_, err = r.file.WriteAt(data, at)
	// Without this hint, gigabytes would pile up in memory, and a sync of etcd would have to wait for them.
	_ = unix.SyncFileRange(int(r.file.Fd()), at, int64(len(data)), unix.SYNC_FILE_RANGE_WRITE)
	return err
}

func (r *restorer) closeFile() (err error) {
	if r.of != nil {
		err, r.of = r.file.Close(), nil
	}
	return err
}

func (r *restorer) inParent(e *entry, work func(parent int, base string) error) error {
	parent, err := r.root.Open(path.Dir(string(e.Path)))
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := work(int(parent.Fd()), path.Base(string(e.Path))); err != nil {
		return &fs.PathError{Op: "restore", Path: strconv.Quote(string(e.Path)), Err: err}
	}
	return nil
}

// setMetadata sets the owner first, because that clears the set-ID bits and a file's capabilities. A user who is not
// root gets the files as their own.
func (r *restorer) setMetadata(e *entry) error {
	unlessUnprivileged := func(err error) error {
		if errors.Is(err, unix.EPERM) && os.Geteuid() != 0 {
			return nil
		}
		return err
	}
	return r.inParent(e, func(parent int, base string) error {
		err := unlessUnprivileged(unix.Fchownat(parent, base, int(e.UID), int(e.GID), unix.AT_SYMLINK_NOFOLLOW))
		for _, a := range e.Xattrs {
			err = cmp.Or(err, unlessUnprivileged(unix.Lsetxattr(through(parent, base), string(a.Name), a.Value, 0)))
		}
		var stat unix.Stat_t
		if err = cmp.Or(err, unix.Fstatat(parent, base, &stat, unix.AT_SYMLINK_NOFOLLOW)); err != nil {
			return err
		}
		if stat.Mode&unix.S_IFMT != unix.S_IFLNK { // chmod would follow it.
			if err := unix.Fchmodat(parent, base, e.Mode&^unix.S_IFMT, 0); err != nil {
				return err
			}
		}
		modified := unix.Timespec{Sec: e.Modified[0], Nsec: e.Modified[1]}
		return unix.UtimesNanoAt(parent, base, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// through returns a path to an entry of an open folder, for the calls that have no form with a descriptor.
func through(folder int, base string) string { return fmt.Sprintf("/proc/self/fd/%d/%s", folder, base) }
