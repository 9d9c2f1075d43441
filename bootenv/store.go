package bootenv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/durable"
)

const (
	// DiskOffset is where the first copy is on the disk. The script has it built
	// in, because not every U-Boot can look up a partition.
	DiskOffset = 96 << 20
	// CopyDistance keeps the copies in different erase blocks.
	CopyDistance = 4 << 20
)

// ErrNoState means that no copy is valid.
var ErrNoState = errors.New("no valid boot state")

// Store is the bootstate partition, which starts at Offset in a device or file.
type Store struct {
	Path   string
	Offset int64
	// GRUB selects GRUBFormat.
	GRUB bool
}

// storedFormat is how one loader keeps the boot state and the updated script.
type storedFormat struct {
	copyOffsets []int64
	copySize    int
	encode      func(State) ([]byte, error)
	decode      func([]byte) (State, error)
	// environment returns a block of copySize with one variable in it.
	environment func(name, value string) []byte
	// pack returns a script as the loader reads it.
	pack func(script []byte) []byte
}

func (s Store) format() storedFormat {
	if s.GRUB {
		return grubFormat
	}
	return ubootFormat
}

// CopyOffsets returns where in the partition the copies of the boot state are.
func (s Store) CopyOffsets() []int64 { return slices.Clone(s.format().copyOffsets) }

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
	for _, one := range c.all {
		if one.err == nil {
			valid = append(valid, one.state)
		}
	}
	return valid, nil
}

// Write saves state with the next sequence number, even if no valid copy exists.
func (s Store) Write(state State) error {
	return s.locked(os.O_RDWR, unix.LOCK_EX, func(f *os.File) error {
		return s.readCopies(f).replace(f, state)
	})
}

// Update applies change to the state and saves the result, with other writers locked out. If all copies already hold
// the result, it writes nothing.
func (s Store) Update(change func(State) (State, error)) error {
	return s.locked(os.O_RDWR, unix.LOCK_EX, func(f *os.File) error {
		c := s.readCopies(f)
		state, err := c.current()
		if err != nil {
			return err
		}
		if state, err = change(state); err != nil {
			return err
		}
		if state.Trial != NoSlot {
			if err := s.postponeScript(f); err != nil {
				return err
			}
		}
		if c.allHold(state) {
			// The copies may be only in the page cache, if their writer died before it flushed them.
			return f.Sync()
		}
		return c.replace(f, state)
	})
}

func (s Store) read() (c copies, err error) {
	err = s.locked(os.O_RDONLY, unix.LOCK_SH, func(f *os.File) error {
		c = s.readCopies(f)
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

// storedCopy is the result of reading one copy. An invalid copy has the zero State.
type storedCopy struct {
	at    int64
	block []byte
	state State
	err   error
}

// copies are all the copies of one Store.
type copies struct {
	Store
	all []storedCopy
}

func (s Store) readCopies(r io.ReaderAt) copies {
	c := copies{Store: s}
	for _, at := range s.CopyOffsets() {
		one := storedCopy{at: s.Offset + at, block: make([]byte, s.format().copySize)}
		if _, one.err = r.ReadAt(one.block, one.at); one.err == nil {
			one.state, one.err = s.format().decode(one.block)
		}
		c.all = append(c.all, one)
	}
	return c
}

// newest returns the first of the copies with the highest sequence number.
func (c copies) newest() storedCopy {
	return slices.MaxFunc(c.all, func(a, b storedCopy) int { return cmp.Compare(a.state.Sequence, b.state.Sequence) })
}

func (c copies) current() (State, error) {
	if newest := c.newest(); newest.err == nil {
		return newest.state, nil
	}
	var faults []string
	for i, ordinal := range []string{"first", "second", "third", "fourth"}[:len(c.all)] {
		faults = append(faults, fmt.Sprintf("%s copy: %v", ordinal, c.all[i].err))
	}
	return State{}, fmt.Errorf("%w (%s)", ErrNoState, strings.Join(faults, "; "))
}

// allHold reports whether every copy holds state, and is undamaged. GRUB reads a copy whose padding is damaged, but
// can't write it.
func (c copies) allHold(state State) bool {
	block, err := c.format().encode(state)
	differs := func(one storedCopy) bool { return one.err != nil || !bytes.Equal(one.block, block) }
	return err == nil && !slices.ContainsFunc(c.all, differs)
}

// replace writes the older copies first, so that a torn write loses nothing. Then it writes the newest copy, so that
// later corruption of one copy can't bring back an old state.
func (c copies) replace(d durable.Device, state State) error {
	newest := c.newest()
	state.Sequence = newest.state.Sequence + 1
	block, err := c.format().encode(state)
	if err != nil {
		return fmt.Errorf("boot state: %w", err)
	}
	older := slices.DeleteFunc(slices.Clone(c.all), func(one storedCopy) bool { return one.at == newest.at })
	for _, one := range append(older, newest) {
		if err := durable.WriteAt(d, one.at, block); err != nil {
			return fmt.Errorf("boot state: %w", err)
		}
	}
	return nil
}
