package powercut

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
)

// Entry is a write to a disk, or a flush of all before it.
type Entry struct {
	Flush        bool
	Offset, Size int64
	data         int64 // where it is in the log; 0 for a discard
}

// Log is what QEMU's blklogwrites driver recorded, in the format of Linux's dm-log-writes.
type Log struct {
	path    string
	Entries []Entry
}

// ReadLog reads a log of 512-byte sectors, up to its last flush.
func ReadLog(path string) (Log, error) {
	const magic, flush, discard = 0x6a736677736872, 1, 4
	file, err := os.Open(path)
	if err != nil {
		return Log{}, err
	}
	defer file.Close()
	var super struct{ Magic, Version, Entries uint64 }
	if err := binary.Read(file, binary.LittleEndian, &super); err != nil || super.Magic != magic {
		return Log{}, errors.Join(fmt.Errorf("%s is not a log of writes", path), err)
	}
	log, at := Log{path: path}, int64(sectorSize)
	for range super.Entries {
		var raw struct{ Sector, Sectors, Flags int64 }
		if err := binary.Read(io.NewSectionReader(file, at, sectorSize), binary.LittleEndian, &raw); err != nil {
			return Log{}, err
		}
		at += sectorSize
		entry := Entry{Flush: raw.Flags&flush != 0, Offset: raw.Sector * sectorSize, Size: raw.Sectors * sectorSize}
		if raw.Flags&discard == 0 {
			entry.data, at = at, at+entry.Size
		}
		log.Entries = append(log.Entries, entry)
	}
	return log, nil
}

// Flushed returns how many of the first count entries are sure to be on the disk.
func (l Log) Flushed(count int) int {
	for count > 0 && !l.Entries[count-1].Flush {
		count--
	}
	return count
}

// Replay turns the disk as it was before the log into what a cut after count
// entries may leave. From atomicFrom on, no sector is left as noise: ext4 counts on that.
func (l Log) Replay(disk io.WriterAt, count int, atomicFrom int64, random *rand.Rand) error {
	file, err := os.Open(l.path)
	if err != nil {
		return err
	}
	defer file.Close()
	flushed := l.Flushed(count)
	for i, entry := range l.Entries[:count] {
		data := make([]byte, entry.Size)
		if entry.data != 0 {
			if _, err := file.ReadAt(data, entry.data); err != nil {
				return err
			}
		}
		f := kept
		if i >= flushed {
			if f = fate(random.IntN(int(fates))); f == scrambled && entry.Offset >= atomicFrom {
				f = torn
			}
		}
		if err := f.write(disk, entry.Offset, data, random); err != nil {
			return err
		}
	}
	return nil
}
