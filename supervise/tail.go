package supervise

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/retry"
)

const followInterval = 200 * time.Millisecond

// Tail says what to read of a log. It needs no supervisor, only the files.
type Tail struct {
	Dir, Name string
	// Lines is how many of the last lines to start with. Negative means all.
	Lines int
	// Follow waits for new lines until the context ends.
	Follow bool
}

// Each calls emit with each line, without its newline, oldest first.
func (t Tail) Each(ctx context.Context, emit func(line string) error) error {
	if err := checkName(t.Name); err != nil {
		return err
	}
	path := filepath.Join(t.Dir, t.Name+logSuffix)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return t.missing()
	} else if err != nil {
		return err
	}
	defer func() { file.Close() }()

	var past []string
	var lines lineReader
	collect := func(line string) error {
		past = append(past, line)
		if t.Lines >= 0 && len(past) > t.Lines {
			past = past[1:]
		}
		return nil
	}
	if older, err := os.Open(path + olderSuffix); err == nil {
		defer older.Close()
		// If the log has just rotated, this is the file that is open already.
		if isSameFile(path, file) {
			if err := lines.read(older, collect); err != nil {
				return err
			}
		}
	}
	err = lines.read(file, collect)
	if err == nil && !t.Follow && lines.unfinished != "" {
		err = collect(lines.unfinished)
	}
	for ; err == nil && len(past) > 0 && ctx.Err() == nil; past = past[1:] {
		err = emit(past[0])
	}
	for err == nil && t.Follow && retry.Sleep(ctx, followInterval) == nil {
		// Check for a rotation before reading, so that the old file is read to its end.
		rotated := !isSameFile(path, file)
		if err = lines.read(file, emit); rotated {
			if next, err := os.Open(path); err == nil {
				file.Close()
				file = next
			}
		}
	}
	return err
}

// LogNames returns the names of the logs in a folder.
func LogNames(dir string) (known []string) {
	entries, _ := os.ReadDir(dir) // With no folder there are no logs.
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), logSuffix); ok {
			known = append(known, name)
		}
	}
	return known
}

func (t Tail) missing() error {
	known := LogNames(t.Dir)
	if known == nil {
		return fmt.Errorf("there are no logs in %s; is this a monok8s node?", t.Dir)
	}
	return fmt.Errorf("there is no log named %q; try one of: %s", t.Name, strings.Join(known, ", "))
}

// isSameFile reports whether path still refers to file.
func isSameFile(path string, file *os.File) bool {
	named, err := os.Stat(path)
	if err != nil {
		return false
	}
	open, err := file.Stat()
	return err == nil && os.SameFile(named, open)
}

// lineReader holds a line back until it ends, which may be in the next file.
type lineReader struct{ unfinished string }

func (l *lineReader) read(r io.Reader, emit func(string) error) error {
	buffered := bufio.NewReader(r)
	for {
		text, err := buffered.ReadString('\n')
		l.unfinished += text
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		line := strings.TrimRight(l.unfinished, "\r\n")
		l.unfinished = ""
		if err := emit(line); err != nil {
			return err
		}
	}
}

// LastWords returns the last line that a service logged before its latest exit, or "".
func LastWords(ctx context.Context, dir, name string) (words string) {
	latest := ""
	_ = Tail{Dir: dir, Name: name, Lines: 200}.Each(ctx, func(line string) error { // With no log there are none.
		if strings.HasPrefix(line, "monok8s: "+name+" ended") {
			words, latest = latest, ""
		} else if strings.TrimSpace(line) != "" && !strings.HasPrefix(latest, "panic: ") { // A stack trace follows that.
			latest = line
		}
		return nil
	})
	return words
}
