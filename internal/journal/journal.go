// Package journal keeps one record that survives a power cut at any instant
// and a full disk. Its file is allocated once and then rewritten in place, as
// two copies, one after the other.
package journal

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"

	"monok8s.io/monok8s/internal/durable"
)

// Format is the version of the file's layout and of the records in it. A record
// may gain fields within a format: a release ignores those that it doesn't know.
const Format = 1

// A copy is the magic, a CRC-32 of all that follows it, the format, the length
// of the record, the record as JSON, and zeros. Numbers are 32-bit little-endian.
const (
	magic      = "MKSJ"
	headerSize = 16
	copySize   = 16 << 10
)

// ErrDamaged means that neither copy can be read.
var ErrDamaged = errors.New("both copies are damaged")

// File is the journal at Path. Its owner must ensure that one process writes at a time. Any number may read.
type File[Record any] struct{ Path string }

// Load returns the last record saved, or the zero record if there is no file.
func (f File[Record]) Load() (Record, error) {
	var record Record
	data, err := os.ReadFile(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return record, nil
	}
	if err != nil {
		return record, err
	}
	// Save finishes the first copy before it touches the second, so an intact first copy is never the older one.
	body, err := decode(data)
	if errors.Is(err, ErrDamaged) && len(data) > copySize {
		body, err = decode(data[copySize:])
	}
	if err == nil {
		err = json.Unmarshal(body, &record)
	}
	if err != nil {
		return record, fmt.Errorf("journal %s: %w", f.Path, err)
	}
	return record, nil
}

// Reserve creates the file if it is missing, so that no later Save needs free space.
func (f File[Record]) Reserve() error {
	if _, err := os.Stat(f.Path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var none Record
	return f.Save(none)
}

// Save replaces the record. Only the first call needs free space.
func (f File[Record]) Save(record Record) error {
	body, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if len(body) > copySize-headerSize {
		return fmt.Errorf("journal %s: a record of %d bytes is too large", f.Path, len(body))
	}
	block := encode(body)
	old, err := os.ReadFile(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return durable.WriteFile(f.Path, append(block, block...), 0o600)
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(f.Path, os.O_WRONLY|os.O_SYNC, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	for _, w := range plan(old, block) {
		if _, err := file.WriteAt(w.data, w.offset); err != nil {
			return err
		}
	}
	return nil
}

type write struct {
	offset int64
	data   []byte
}

// plan returns the writes that replace the record in old with block, such that
// a cut in any of them leaves the record that Load gave before, or the new one.
func plan(old, block []byte) []write {
	writes := []write{{0, block}, {copySize, block}}
	switch _, err := decode(old); {
	case errors.Is(err, ErrDamaged):
		// Invalidate the first copy. Otherwise a torn write could complete an earlier torn write, and so produce a
		// record that was never in force.
		return append([]write{{0, make([]byte, headerSize)}}, writes...)
	case err == nil && string(old[:copySize]) != string(old[copySize:]):
		// An earlier save was interrupted, so bring the second copy up to date first.
		return append([]write{{copySize, old[:copySize]}}, writes...)
	}
	return writes
}

func encode(body []byte) []byte {
	block := make([]byte, copySize)
	copy(block, magic)
	binary.LittleEndian.PutUint32(block[8:], Format)
	binary.LittleEndian.PutUint32(block[12:], uint32(len(body)))
	copy(block[headerSize:], body)
	binary.LittleEndian.PutUint32(block[4:], crc32.ChecksumIEEE(block[8:]))
	return block
}

func decode(data []byte) ([]byte, error) {
	if len(data) < copySize || string(data[:4]) != magic ||
		binary.LittleEndian.Uint32(data[4:]) != crc32.ChecksumIEEE(data[8:copySize]) {
		return nil, ErrDamaged
	}
	if format := binary.LittleEndian.Uint32(data[8:]); format != Format {
		return nil, fmt.Errorf("it has format %d, and this release reads format %d", format, Format)
	}
	length := binary.LittleEndian.Uint32(data[12:])
	if length > copySize-headerSize {
		return nil, ErrDamaged
	}
	return data[headerSize:][:length], nil
}
