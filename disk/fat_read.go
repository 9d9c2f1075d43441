package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf16"
)

// fatVolume is what describes the files of a file system's root folder.
type fatVolume struct {
	bootSector
	chains []uint16
	root   []byte
}

func openFAT(r *io.SectionReader) (v fatVolume, err error) {
	if err := binary.Read(r, le, &v.bootSector); err != nil {
		return v, err
	}
	if !v.isFAT16() || v.size() > r.Size() {
		return v, errors.New("it holds no FAT16 file system; format it as FAT16 and put its files back, or install again")
	}
	v.chains = make([]uint16, v.bytes(int64(v.TableSectors))/2)
	if err := binary.Read(io.NewSectionReader(r, v.tableAt(0), r.Size()), le, v.chains); err != nil {
		return v, err
	}
	v.root = make([]byte, int(v.RootEntries)*dirEntrySize)
	_, err = r.ReadAt(v.root, v.rootAt())
	return v, err
}

func readFAT(r *io.SectionReader, want func(string) bool) ([]File, error) {
	v, err := openFAT(r)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, e := range listFiles(v.root) {
		if !want(e.name) {
			continue
		}
		data, err := readChain(r, v.bootSector, v.chains, e.dirEntry)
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
	// offset is that of dirEntry in its folder.
	offset int64
}

func listFiles(folder []byte) []namedEntry {
	const end, deleted = 0, 0xe5
	var files []namedEntry
	var long []uint16
	var longSum byte
	offset := int64(-dirEntrySize)
	for raw := range slices.Chunk(folder, dirEntrySize) {
		offset += dirEntrySize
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
			files = append(files, namedEntry{e, string(utf16.Decode(long)), offset})
		default:
			files = append(files, namedEntry{e, e.shortName(), offset})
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
