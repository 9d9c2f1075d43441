package image

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// unlessMounted makes opening a block device fail while the kernel is using it.
const unlessMounted = os.O_EXCL

func deviceSize(f *os.File) (int64, error) { return f.Seek(0, io.SeekEnd) }

// openUncached opens a flushed file so that reads reach the disk.
func openUncached(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECT, 0)
	if errors.Is(err, unix.EINVAL) {
		f, err = os.Open(path)
	}
	if err != nil {
		return nil, err
	}
	// Drop the cached pages, for file systems without direct I/O. This also keeps a later attempt from reusing a chunk
	// that is correct only in memory.
	_ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)
	return f, nil
}

// setDirect makes f's writes bypass the page cache, if its file system supports that.
func setDirect(f *os.File, direct bool) {
	flags := 0
	if direct {
		flags = unix.O_DIRECT
	}
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, flags)
}

// syncData syncs a file without its timestamps, for which the file system would commit its journal.
func syncData(f *os.File) error { return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd()))) }
