package disk

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"monok8s.io/monok8s/bootenv"
)

// The boot partition is FAT16, and a node reads only its root folder. go-diskfs is
// not used for it: its reader never returns from a looping cluster chain, which
// a card pulled out of a laptop can have, and a node must still boot.

// File is a file of the boot partition. Its name has a slash after each folder.
type File struct {
	Name string
	Data []byte
}

// BootFiles returns the files in the boot partition's root folder whose names are wanted.
func (l Layout) BootFiles(want func(name string) bool) (files []File, err error) {
	err = l.view(l.Boot, func(r *io.SectionReader) error {
		files, err = readFAT(r, want)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the boot partition of %s: %w", l.Path, err)
	}
	return files, nil
}

// ReplaceConfig replaces everything on the boot partition but the loader's files with files. It isn't safe against
// a power cut, so use it only on a disk that no node runs from.
func ReplaceConfig(path string, files []File) error {
	l, err := Read(path)
	if err != nil {
		return err
	}
	loader, err := l.BootFiles(func(name string) bool { return name == bootenv.ScriptName })
	if m, unreadable := l.Manifest(bootenv.A); unreadable == nil && m.BootFiles != nil {
		err = l.view(l.SlotA, func(slot *io.SectionReader) (err error) {
			loader, err = loaderFiles(m, slot)
			return err
		})
	}
	if err != nil {
		return err
	}
	volume, err := makeFAT(l.Boot, append(loader, files...))
	if err != nil {
		return err
	}
	return l.write(l.Boot, 0, volume)
}

const (
	dirEntrySize = 32
	firstCluster = 2
	endOfChain   = 0xffff

	attrLabel    = 0x08
	attrFolder   = 0x10
	attrArchive  = 0x20
	attrLongName = 0x0f
	// lastPart marks the entry with the end of a long name, which is stored first.
	lastPart = 0x40
)

// longNameOffsets are the places of a long-name entry's 13 characters.
var longNameOffsets = [...]int{1, 3, 5, 7, 9, 14, 16, 18, 20, 22, 24, 28, 30}

// bootSector and dirEntry have the on-disk layout.
type bootSector struct {
	Jump                        [3]byte
	Maker                       [8]byte
	SectorSize                  uint16
	ClusterSectors              uint8
	Reserved                    uint16
	Tables                      uint8
	RootEntries, Sectors16      uint16
	Media                       uint8
	TableSectors, Track, Heads  uint16
	Hidden, Sectors32           uint32
	Drive, _, ExtendedSignature uint8
	Serial                      uint32
	Label                       [11]byte
	Type                        [8]byte
	Code                        [448]byte
	Signature                   uint16
}

type dirEntry struct {
	Name                [11]byte
	Attributes, Case    uint8
	_                   [9]byte
	Time, Date, Cluster uint16
	Size                uint32
}

func (b bootSector) bytes(sectors int64) int64 { return sectors * int64(b.SectorSize) }
func (b bootSector) clusterSize() int64        { return b.bytes(int64(b.ClusterSectors)) }

func (b bootSector) tableAt(n uint8) int64 {
	return b.bytes(int64(b.Reserved) + int64(n)*int64(b.TableSectors))
}

func (b bootSector) rootAt() int64 { return b.tableAt(b.Tables) }

func (b bootSector) dataAt() int64 {
	return b.rootAt() + roundUp(int64(b.RootEntries)*dirEntrySize, b.bytes(1))
}

func (b bootSector) size() int64 { return b.bytes(max(int64(b.Sectors16), int64(b.Sectors32))) }

// isFAT16 checks the number of clusters, which is what distinguishes the kinds of FAT.
func (b bootSector) isFAT16() bool {
	if b.Signature != 0xaa55 || b.clusterSize() == 0 || b.Tables == 0 || b.TableSectors == 0 {
		return false
	}
	clusters := (b.size() - b.dataAt()) / b.clusterSize()
	return clusters >= 4085 && clusters < 65525
}

// checksum ties a long name to its short entry.
func (e dirEntry) checksum() (sum byte) {
	for _, c := range e.Name {
		sum = (sum>>1 | sum<<7) + c
	}
	return sum
}

func (e dirEntry) shortName() string {
	const lowerBase, lowerExtension = 0x08, 0x10
	base, extension := bytes.TrimRight(e.Name[:8], " "), bytes.TrimRight(e.Name[8:], " ")
	if e.Case&lowerBase != 0 {
		base = bytes.ToLower(base)
	}
	if e.Case&lowerExtension != 0 {
		extension = bytes.ToLower(extension)
	}
	if len(extension) == 0 {
		return string(base)
	}
	return string(slices.Concat(base, []byte("."), extension))
}
