package bootenv

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// DiskOffset is where the first copy is on the disk. The script has it built
	// in, because not every U-Boot can look up a partition.
	DiskOffset = 96 << 20
	// CopyDistance keeps the copies in different erase blocks.
	CopyDistance = 4 << 20
)

// ErrNoState means that neither copy is valid.
var ErrNoState = errors.New("no valid boot state")

// Store is the two copies of the boot state, the first at Offset in a device or file.
type Store struct {
	Path   string
	Offset int64
}

// Read returns the valid copy with the higher sequence number.
func (s Store) Read() (State, error) {
	c, err := s.read()
	if err != nil {
		return State{}, err
	}
	return c.current()
}

// Copies returns the valid copies, which may be none.
func (s Store) Copies() ([]State, error) {
	c, err := s.read()
	if err != nil {
		return nil, err
	}
	var valid []State
	for _, one := range c {
		if one.err == nil {
			valid = append(valid, one.state)
		}
	}
	return valid, nil
}

// Write saves state with the next sequence number, even if no valid copy exists.
func (s Store) Write(state State) error {
	return s.locked(os.O_RDWR, unix.LOCK_EX, func(f *os.File) error {
		return readCopies(f, s.Offset).replace(f, s.Offset, state)
	})
}

// Update applies change to the state and saves the result, with other writers locked out. If both copies already hold
// the result, it writes nothing.
func (s Store) Update(change func(State) (State, error)) error {
	return s.locked(os.O_RDWR, unix.LOCK_EX, func(f *os.File) error {
		c := readCopies(f, s.Offset)
		state, err := c.current()
		if err != nil {
			return err
		}
		if state, err = change(state); err != nil {
			return err
		}
		if c[0].err == nil && c[0].state == state && c[1].state == state {
			// The copies may be only in the page cache, if their writer died before it flushed them.
			return f.Sync()
		}
		return c.replace(f, s.Offset, state)
	})
}

func (s Store) read() (c copies, err error) {
	err = s.locked(os.O_RDONLY, unix.LOCK_SH, func(f *os.File) error {
		c = readCopies(f, s.Offset)
		return nil
	})
	return c, err
}

func (s Store) locked(mode, lock int, use func(*os.File) error) error {
	f, err := os.OpenFile(s.Path, mode, 0)
	if err != nil {
		return fmt.Errorf("boot state: %w", err)
	}
	defer f.Close()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), lock)
	}
	if err != nil {
		return fmt.Errorf("boot state: lock %s: %w", s.Path, err)
	}
	return use(f)
}

// copies holds the result of reading each copy. An invalid copy has the zero State.
type copies [2]struct {
	state State
	err   error
}

func readCopies(r io.ReaderAt, offset int64) (c copies) {
	block := make([]byte, copySize)
	for i := range c {
		if _, c[i].err = r.ReadAt(block, offset+int64(i)*CopyDistance); c[i].err == nil {
			c[i].state, c[i].err = decode(block)
		}
	}
	return c
}

func (c copies) newest() int {
	if c[1].state.Sequence > c[0].state.Sequence {
		return 1
	}
	return 0
}

func (c copies) current() (State, error) {
	if c[c.newest()].err != nil {
		return State{}, fmt.Errorf("%w (first copy: %w; second copy: %w)", ErrNoState, c[0].err, c[1].err)
	}
	return c[c.newest()].state, nil
}

type device interface {
	io.WriterAt
	Sync() error
}

// replace writes the older copy first, so that a torn write loses nothing. Then it writes the newer copy, so that
// later corruption of one copy can't bring back an old state.
func (c copies) replace(d device, offset int64, state State) error {
	newest := c.newest()
	state.Sequence = c[newest].state.Sequence + 1
	block, err := state.encode()
	if err != nil {
		return fmt.Errorf("boot state: %w", err)
	}
	for _, i := range []int{1 - newest, newest} {
		if _, err = d.WriteAt(block, offset+int64(i)*CopyDistance); err == nil {
			err = d.Sync()
		}
		if err != nil {
			return fmt.Errorf("boot state: %w", err)
		}
	}
	return nil
}
