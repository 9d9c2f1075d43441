package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"slices"
	"unicode/utf16"

	"github.com/google/uuid"

	"monok8s.io/monok8s/internal/durable"
)

// The table is written here because go-diskfs always makes 128 entries, and
// those reach past 4 KiB, where some boards keep their firmware.
const (
	entryCount = 8
	// usualEntryCount fills the 16 KiB that UEFI asks for. It is for boards whose firmware reads the table itself.
	usualEntryCount = 128

	entrySize  = 128
	headerSize = 92
	// mbrOffset is where the first sector's boot code ends and its partitions begin.
	mbrOffset = 446
)

var (
	le           = binary.LittleEndian
	gptSignature = [8]byte([]byte("EFI PART"))

	// Desktops mount a FAT partition of basicDataType, so a user can edit the config.
	basicDataType = toGUID(uuid.MustParse("ebd0a0a2-b9e5-4433-87c0-68b6b72699c7"))
	linuxType     = toGUID(uuid.MustParse("0fc63daf-8483-4772-8e79-3d69d8477de4"))
	// bootStateType is our own. It marks the disk as one of Format 1.
	bootStateType = toGUID(uuid.MustParse("6d6f6e6f-6b38-4173-8f3b-5c1e00000001"))
	// grubStateType does the same for a disk whose boot state is in GRUB's format.
	grubStateType = toGUID(uuid.MustParse("6d6f6e6f-6b38-4173-8f3b-5c1e00000002"))
	efiSystemType = toGUID(uuid.MustParse("c12a7328-f81f-11d2-ba4b-00a0c93ec93b"))
)

// guid is a UUID as GPT stores it, with the first three fields little-endian.
type guid [16]byte

func toGUID(id [16]byte) guid {
	slices.Reverse(id[0:4])
	slices.Reverse(id[4:6])
	slices.Reverse(id[6:8])
	return id
}

func randomGUID() guid { return toGUID(uuid.New()) }

func (g guid) String() string { return uuid.UUID(toGUID(g)).String() }

// header and entry have the on-disk layout. Positions are in sectors.
type header struct {
	Signature                         [8]byte
	Revision, Size, CRC, _            uint32
	Self, Other                       int64
	FirstUsable, LastUsable           int64
	ID                                guid
	EntriesAt                         int64
	EntryCount, EntrySize, EntriesCRC uint32
}

type entry struct {
	Type, ID    guid
	First, Last int64
	Attributes  uint64
	Name        [36]uint16
}

func entryName(name string) (stored [36]uint16) {
	copy(stored[:], utf16.Encode([]rune(name)))
	return stored
}

// table is a GPT, with its header as the primary copy has it.
type table struct {
	header  header
	entries []entry
}

func emptyTable(id guid, count int) table {
	firstUsable := int64(firmwareSize / sectorSize)
	if count == usualEntryCount {
		// Windows takes the entries to end here, and breaks any other table when the disk is plugged in.
		firstUsable = 2 + usualEntryCount*entrySize/sectorSize
	}
	return table{entries: make([]entry, count), header: header{
		Signature: gptSignature, Revision: 1 << 16, Size: headerSize, Self: 1, EntriesAt: 2,
		FirstUsable: firstUsable, ID: id, EntryCount: uint32(count), EntrySize: entrySize,
	}}
}

// readTable falls back on the backup in the last sector, as U-Boot and Linux do.
func readTable(r io.ReaderAt, diskSize int64) (table, error) {
	t, err := readTableAt(r, 1)
	if err == nil {
		return t, nil
	}
	t, backupErr := readTableAt(r, diskSize/sectorSize-1)
	if backupErr != nil {
		return table{}, err
	}
	t.header.Self, t.header.Other, t.header.EntriesAt = 1, t.header.Self, 2
	return t, nil
}

func readTableAt(r io.ReaderAt, sector int64) (table, error) {
	var h header
	err := binary.Read(io.NewSectionReader(r, sector*sectorSize, headerSize), le, &h)
	switch {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return table{}, err
	case h.Signature != gptSignature:
		return table{}, errors.New("it has no GPT")
	case h.CRC != h.checksum() || h.Self != sector || h.EntrySize != entrySize || h.EntryCount > 1024:
		return table{}, errors.New("its GPT header is damaged")
	}
	t := table{h, make([]entry, h.EntryCount)}
	err = binary.Read(io.NewSectionReader(r, h.EntriesAt*sectorSize, int64(h.EntryCount)*entrySize), le, t.entries)
	if err != nil {
		return table{}, fmt.Errorf("read its GPT entries: %w", err)
	}
	if crc32.ChecksumIEEE(encode(t.entries)) != h.EntriesCRC {
		return table{}, errors.New("its GPT entries are damaged")
	}
	return t, nil
}

func (h header) checksum() uint32 {
	h.CRC = 0
	return crc32.ChecksumIEEE(encode(h))
}

// encode gives the bytes of a value of fixed size, for which Append can't fail.
func encode[T header | []entry | bootSector | dirEntry | []uint16](value T) []byte {
	data, _ := binary.Append(nil, le, value)
	return data
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// grown returns the table for a disk that may have become larger: the backup
// moves to the end, and data takes the room unless a partition follows it.
func (t table) grown(diskSize int64) table {
	last := diskSize/sectorSize - 1
	if last <= t.header.Other {
		return t
	}
	t.header.Other = last
	t.header.LastUsable = last - roundUp(int64(len(t.entries))*entrySize, sectorSize)/sectorSize - 1
	t.entries = slices.Clone(t.entries)
	data := &t.entries[len(partitionNames)-1]
	if !slices.ContainsFunc(t.entries, func(e entry) bool { return e.Type != guid{} && e.First > data.First }) {
		const align = mib / sectorSize
		data.Last = max(data.Last, (t.header.LastUsable+1)/align*align-1)
	}
	return t
}

// piece is a run of bytes and its offset on the disk.
type piece struct {
	at   int64
	data []byte
}

// pieces returns the table's writes, in an order that leaves one valid copy wherever writing stops.
func (t table) pieces() []piece {
	entries := encode(t.entries)
	primary := t.header
	primary.EntriesCRC = crc32.ChecksumIEEE(entries)
	backup := primary
	backup.Self, backup.Other = primary.Other, primary.Self
	backup.EntriesAt = backup.Self - roundUp(int64(len(entries)), sectorSize)/sectorSize
	var pieces []piece
	for _, h := range []header{backup, primary} {
		h.CRC = h.checksum()
		sector := make([]byte, sectorSize)
		copy(sector, encode(h))
		pieces = append(pieces, piece{h.EntriesAt * sectorSize, entries}, piece{h.Self * sectorSize, sector})
	}
	// The protective MBR has one partition, of type 0xee, over the whole disk.
	mbr := make([]byte, sectorSize-mbrOffset)
	copy(mbr, []byte{0, 0, 2, 0, 0xee, 0xff, 0xff, 0xff, 1, 0, 0, 0})
	le.PutUint32(mbr[12:], uint32(min(primary.Other, math.MaxUint32)))
	copy(mbr[64:], []byte{0x55, 0xaa})
	return append(pieces, piece{mbrOffset, mbr})
}

// write writes only the pieces that differ from the disk's, which also repairs a damaged copy.
func (t table) write(f *os.File) error {
	for _, p := range t.pieces() {
		old := make([]byte, len(p.data))
		if _, err := f.ReadAt(old, p.at); err == nil && bytes.Equal(old, p.data) {
			continue
		}
		if err := durable.WriteAt(f, p.at, p.data); err != nil {
			return fmt.Errorf("write the partition table: %w", err)
		}
	}
	return nil
}
