package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf16"
)

func readFAT(r *io.SectionReader, want func(string) bool) ([]File, error) {
	var b bootSector
	if err := binary.Read(r, le, &b); err != nil {
		return nil, err
	}
	if !b.isFAT16() || b.size() > r.Size() {
		return nil, errors.New("it holds no FAT16 file system; format it as FAT16 and put its files back, or install again")
	}
	chains := make([]uint16, b.bytes(int64(b.TableSectors))/2)
	if err := binary.Read(io.NewSectionReader(r, b.tableAt(0), r.Size()), le, chains); err != nil {
		return nil, err
	}
	root := make([]byte, int(b.RootEntries)*dirEntrySize)
	if _, err := r.ReadAt(root, b.rootAt()); err != nil {
		return nil, err
	}
	var files []File
	for _, e := range listFiles(root) {
		if !want(e.name) {
			continue
		}
		data, err := readChain(r, b, chains, e.dirEntry)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", e.name, err)
		}
		files = append(files, File{e.name, data})
	}
	return files, nil
}

type namedEntry struct {
	dirEntry
	name string
}

func listFiles(folder []byte) []namedEntry {
	const end, deleted = 0, 0xe5
	var files []namedEntry
	var long []uint16
	var longSum byte
	for raw := range slices.Chunk(folder, dirEntrySize) {
		var e dirEntry
		_, _ = binary.Decode(raw, le, &e) // Only a short buffer fails.
		switch {
		case raw[0] == end:
			return files
		case raw[0] == deleted:
		case e.Attributes == attrLongName:
			if raw[0]&lastPart != 0 {
				long = nil
			}
			var part []uint16
			for _, at := range longNameOffsets {
				part = append(part, le.Uint16(raw[at:]))
			}
			long, longSum = append(part, long...), raw[13]
			continue
		case e.Attributes&(attrLabel|attrFolder) != 0:
		case long != nil && longSum == e.checksum():
			if n := slices.Index(long, 0); n >= 0 {
				long = long[:n]
			}
			files = append(files, namedEntry{e, string(utf16.Decode(long))})
		default:
			files = append(files, namedEntry{e, e.shortName()})
		}
		long = nil
	}
	return files
}

func readChain(r io.ReaderAt, b bootSector, chains []uint16, e dirEntry) ([]byte, error) {
	damaged := errors.New("the file is damaged; check the partition with fsck.fat and copy the file again")
	if int64(e.Size) > b.size() {
		return nil, damaged
	}
	data := make([]byte, e.Size)
	seen := map[uint16]bool{}
	cluster := e.Cluster
	for part := range slices.Chunk(data, int(b.clusterSize())) {
		at := b.dataAt() + (int64(cluster)-firstCluster)*b.clusterSize()
		if cluster < firstCluster || int(cluster) >= len(chains) || at >= b.size() || chains[cluster] == 0 || seen[cluster] {
			return nil, damaged
		}
		if _, err := r.ReadAt(part, at); err != nil {
			return nil, err
		}
		seen[cluster], cluster = true, chains[cluster]
	}
	return data, nil
}
