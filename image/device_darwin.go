package image

import (
	"os"

	"golang.org/x/sys/unix"
)

// unlessMounted needs no flag: macOS never opens a mounted disk for writing.
const unlessMounted = 0

// DKIOCGETBLOCKSIZE and DKIOCGETBLOCKCOUNT, which x/sys lacks.
const (
	getBlockSize  = 0x40046418
	getBlockCount = 0x40086419
)

func deviceSize(f *os.File) (int64, error) {
	size, err := unix.IoctlGetInt(int(f.Fd()), getBlockSize)
	if err != nil {
		return 0, err
	}
	count, err := unix.IoctlGetInt(int(f.Fd()), getBlockCount)
	return int64(size) * int64(count), err
}

// openUncached opens a file so that macOS doesn't cache its reads. It may still answer from pages that are cached
// already.
func openUncached(path string) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(f.Fd(), unix.F_NOCACHE, 1); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// setDirect turns off the cache for all of f's later writes, because macOS needs no alignment for that.
func setDirect(f *os.File, _ bool) { _, _ = unix.FcntlInt(f.Fd(), unix.F_NOCACHE, 1) }

func syncData(f *os.File) error { return f.Sync() }
