// Package jsonfile stores a record as indented JSON, whose field "format" has the version of its layout.
package jsonfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"monok8s.io/monok8s/internal/durable"
)

// ErrDamaged is in the error for a file that holds no record.
var ErrDamaged = errors.New("is damaged")

// NewerError is the error for a record that a later release wrote.
type NewerError struct {
	Path          string
	Format, Reads int
}

func (e NewerError) Error() string {
	return fmt.Sprintf("%s has format %d, and this release reads %d", e.Path, e.Format, e.Reads)
}

// Unreadable reports whether an error from Read is about the file's content, so that another attempt can't help.
func Unreadable(err error) bool {
	_, newer := errors.AsType[NewerError](err)
	return newer || errors.Is(err, ErrDamaged)
}

// Read reads a record of at most the given format. It leaves into unchanged if it fails, or if the file is missing.
func Read[Record any](path string, format int, into *Record) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return Decode(path, data, format, into)
}

// Decode is Read for a record that comes from elsewhere. path names that place in an error.
func Decode[Record any](path string, data []byte, format int, into *Record) error {
	var head struct{ Format int }
	if json.Unmarshal(data, &head) != nil || head.Format < 1 {
		return fmt.Errorf("%s %w", path, ErrDamaged)
	}
	if head.Format > format {
		return NewerError{Path: path, Format: head.Format, Reads: format}
	}
	var record Record
	if err := json.Unmarshal(data, &record); err != nil {
		return fmt.Errorf("%s %w: %w", path, ErrDamaged, err)
	}
	*into = record
	return nil
}

// Write replaces the file durably.
func Write[Record any](path string, record Record, perm fs.FileMode) error {
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(path, append(data, '\n'), perm)
}
