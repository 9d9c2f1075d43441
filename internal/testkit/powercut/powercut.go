// Package powercut lets tests leave files as a power cut would. Killing a process or an emulator keeps every write,
// but a real disk keeps only those that it has flushed. Rig intercepts this process's own system calls, and Log
// replays the writes that QEMU recorded of a guest.
package powercut

import (
	"io"
	"math/rand/v2"
	"slices"
)

// sectorSize is the most that a disk writes atomically.
const sectorSize = 512

// fate is what becomes of a write that was never flushed.
type fate int

const (
	kept fate = iota
	dropped
	torn      // each of its sectors is kept or dropped
	scrambled // each is kept, dropped or left as noise
	fates
)

// sector returns what reaches the disk of one sector's data, or nil for nothing.
func (f fate) sector(random *rand.Rand, data []byte) []byte {
	switch {
	case f == dropped || random.IntN(2) == 0:
		return nil
	case f == torn || random.IntN(2) == 0:
		return data
	}
	noise := make([]byte, len(data))
	for i := range noise {
		noise[i] = byte(random.Uint32())
	}
	return noise
}

// write puts on disk what is left of data.
func (f fate) write(disk io.WriterAt, offset int64, data []byte, random *rand.Rand) error {
	if f == kept {
		_, err := disk.WriteAt(data, offset)
		return err
	}
	for sector := range slices.Chunk(data, sectorSize) {
		if _, err := disk.WriteAt(f.sector(random, sector), offset); err != nil {
			return err
		}
		offset += sectorSize
	}
	return nil
}
