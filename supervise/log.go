package supervise

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

const (
	// maxLogFile is the largest size of each of a log's two files.
	maxLogFile  = 4 << 20
	logSuffix   = ".log"
	olderSuffix = ".1"
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// checkName refuses a name that isn't safe as a file name, such as one with a slash.
func checkName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q is not a service's name: use letters, digits, dots and dashes", name)
	}
	return nil
}

// Log is a bounded log: when NAME.log is full it replaces NAME.log.1. It is safe for concurrent use. It never syncs,
// so that it doesn't slow down etcd.
type Log struct {
	path string

	mu     sync.Mutex
	file   *os.File // nil after a failed open, which the next write tries again
	size   int64
	closed bool
}

// OpenLog opens dir's NAME.log for appending, and creates both if necessary. It fails only for a bad name. A full or
// read-only disk must not stop a service, so each write tries to open the file again.
func OpenLog(dir, name string) (*Log, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	l := &Log{path: filepath.Join(dir, name+logSuffix)}
	_ = l.open()
	return l, nil
}

func (l *Log) open() error {
	if err := os.MkdirAll(filepath.Dir(l.path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	l.file, l.size = file, info.Size()
	return nil
}

// Write appends p. It rotates the log between two lines if it can.
func (l *Log) Write(p []byte) (written int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return 0, fs.ErrClosed
	}
	if l.file == nil {
		err = l.open()
	}
	for err == nil && written < len(p) {
		var n int
		n, err = l.file.Write(fitting(p[written:], l.size))
		written += n
		l.size += int64(n)
		if err == nil && written < len(p) {
			err = l.rotate()
		}
	}
	return written, err
}

// fitting returns the start of p that fits in a file of the given size.
func fitting(p []byte, size int64) []byte {
	room := max(0, maxLogFile-size)
	if int64(len(p)) <= room {
		return p
	}
	end := bytes.LastIndexByte(p[:room], '\n') + 1
	if end == 0 && size == 0 {
		return p[:room]
	}
	return p[:end]
}

func (l *Log) rotate() error {
	l.file.Close()
	l.file = nil
	// Someone may have deleted the log to make room.
	if err := os.Rename(l.path, l.path+olderSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return l.open()
}

// Close closes the log. Later writes fail.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	file := l.file
	l.file, l.closed = nil, true
	if file == nil {
		return nil
	}
	return file.Close()
}

// SetAside replaces the contents of folder with dir's logs and any further files. No Log of dir may be open.
func SetAside(dir, folder string, further ...string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var files []string
	for _, entry := range entries {
		if strings.HasSuffix(strings.TrimSuffix(entry.Name(), olderSuffix), logSuffix) {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	errs := []error{err, os.RemoveAll(folder), os.Mkdir(folder, 0o755)}
	for _, file := range append(files, further...) {
		if err := os.Rename(file, filepath.Join(folder, filepath.Base(file))); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
