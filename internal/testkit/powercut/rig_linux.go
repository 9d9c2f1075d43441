package powercut

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Rig simulates power cuts for the files in one folder. It intercepts pwrite and fsync themselves, so the code under
// test needs no hook, and a missing sync is noticed.
type Rig struct {
	Dir    string
	Random *rand.Rand

	mu       sync.Mutex
	left     int
	dead     bool
	unsynced []pending
	fault    error
}

// pending is a write that no sync has covered yet.
type pending struct {
	path   string
	fd     int
	offset int64
	before []byte
	// ownSync is O_SYNC: the write is safe once the next call shows that it returned.
	ownSync bool
}

var (
	running atomic.Pointer[Rig]
	install = sync.OnceValue(func() error {
		return intercept(func(c call) answer {
			if r := running.Load(); r != nil {
				return r.decide(c)
			}
			return goAhead
		}, unix.SYS_PWRITE64, unix.SYS_FSYNC, unix.SYS_FDATASYNC)
	})
)

// Run calls work, and cuts the power after the given number of writes and syncs. Later ones fail. It returns how many
// calls were left, which is 0 after a cut. If work ends first, that counts as a clean shutdown.
func (r *Rig) Run(calls int, work func()) (left int, err error) {
	if err := install(); err != nil {
		return 0, err
	}
	r.mu.Lock()
	r.left, r.dead, r.unsynced = calls, calls == 0, nil
	r.mu.Unlock()
	if !running.CompareAndSwap(nil, r) {
		return 0, errors.New("another rig is running")
	}
	func() {
		defer running.Store(nil)
		work()
	}()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.dead && r.fault == nil {
		r.fault = r.lose()
	}
	return r.left, r.fault
}

// Dead reports whether the power has been cut. After that, work's results are meaningless.
func (r *Rig) Dead() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.dead
}

func (r *Rig) decide(c call) answer {
	fd := int(c.args[0])
	path, err := os.Readlink(fmt.Sprintf("/proc/self/task/%d/fd/%d", c.thread, fd))
	if err != nil || !strings.HasPrefix(path, r.Dir+"/") {
		return goAhead
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.dead {
		return noPower
	}
	r.left--
	r.dead = r.left == 0
	// A sync covers only its own file descriptor, as each partition has its own cache.
	r.unsynced = slices.DeleteFunc(r.unsynced, func(p pending) bool {
		return p.ownSync || c.number != unix.SYS_PWRITE64 && p.fd == fd && p.path == path
	})
	if c.number != unix.SYS_PWRITE64 {
		return done
	}
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	p := pending{path: path, fd: fd, offset: int64(c.args[3]), ownSync: flags&unix.O_DSYNC != 0}
	before, readErr := readAt(path, p.offset, int(c.args[2]))
	p.before, r.fault = before, errors.Join(r.fault, err, readErr)
	r.unsynced = append(r.unsynced, p)
	return goAhead
}

// lose undoes the unsynced writes, last first, and then applies each again with a random fate.
func (r *Rig) lose() error {
	var errs []error
	written := make([][]byte, len(r.unsynced))
	for i, p := range slices.Backward(r.unsynced) {
		data, err := readAt(p.path, p.offset, len(p.before))
		written[i], errs = data, append(errs, err, p.write(kept, p.before, nil))
	}
	for i, p := range r.unsynced {
		errs = append(errs, p.write(fate(r.Random.IntN(int(fates))), written[i], r.Random))
	}
	return errors.Join(errs...)
}

func (p pending) write(f fate, data []byte, random *rand.Rand) error {
	file, err := os.OpenFile(p.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.write(file, p.offset, data, random), file.Close())
}

// readAt gives zeros past the end of the file.
func readAt(path string, offset int64, size int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, size)
	if _, err := file.ReadAt(data, offset); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data, nil
}
