package bootcmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
)

// area is the range of a file or device that holds an environment.
type area struct {
	path         string
	offset, size int64
	// eraseSize is 0 where bytes can simply be overwritten.
	eraseSize int64
}

func (a area) String() string { return fmt.Sprintf("%s at %#x", a.path, a.offset) }

// blocks returns the extent that a write must cover.
func (a area) blocks() (start, size int64) {
	unit := cmp.Or(a.eraseSize, 1)
	start = a.offset / unit * unit
	return start, (a.offset+a.size+unit-1)/unit*unit - start
}

// readBlocks returns the erase blocks that a write would replace, and the environment's part of them.
func (a area) readBlocks() (whole, inner []byte, err error) {
	f, err := os.Open(a.path)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	start, size := a.blocks()
	whole = make([]byte, size)
	if _, err := f.ReadAt(whole, start); errors.Is(err, io.EOF) {
		return nil, nil, fmt.Errorf("%s has no firmware on it", a.path)
	} else if err != nil {
		return nil, nil, err
	}
	return whole, whole[a.offset-start:][:a.size], nil
}

func (a area) checkWritable() error {
	f, err := os.OpenFile(a.path, os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("it can't be written: %w", err)
	}
	defer f.Close()
	if start, size := a.blocks(); a.eraseSize > 0 {
		return checkErasable(f, start, size)
	}
	return nil
}

// writeBlocks writes the blocks and reads them back, because protected or worn flash may accept a write and drop it.
func (a area) writeBlocks(whole []byte) error {
	f, err := os.OpenFile(a.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	start, size := a.blocks()
	if a.eraseSize > 0 {
		if err := erase(f, start, size); err != nil {
			return err
		}
	}
	if _, err := f.WriteAt(whole, start); err != nil {
		return err
	}
	// Flash has no cache, and refuses a sync.
	if a.eraseSize == 0 {
		if err := errors.Join(f.Sync(), dropCache(f)); err != nil {
			return err
		}
	}
	got, _, err := a.readBlocks()
	if err == nil && !bytes.Equal(got, whole) {
		return errors.New("reading it back gave different bytes than were written")
	}
	return err
}
