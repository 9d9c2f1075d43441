package disk

import (
	"fmt"
	"path"
	"strings"
	"unicode"
	"unicode/utf16"
)

// fatEpoch is 1 January 1980. A fixed date makes the same files give the same bytes.
const fatEpoch = 1<<5 | 1

// makeFAT returns the start of a new file system for p. The rest of it is free space.
func makeFAT(p Partition, files []File) ([]byte, error) {
	b := bootSector{
		Jump: [3]byte{0xeb, 0x3c, 0x90}, Maker: [8]byte([]byte("MSWIN4.1")),
		SectorSize: sectorSize, ClusterSectors: 4, Reserved: 8, Tables: 2, TableSectors: 128, RootEntries: 512,
		Media: 0xf8, Track: 32, Heads: 64, Hidden: uint32(p.Offset / sectorSize), Sectors32: uint32(p.Size / sectorSize),
		Drive: 0x80, ExtendedSignature: 0x29, Serial: 0x6d6b3873,
		Label: [11]byte([]byte("MONOK8S    ")), Type: [8]byte([]byte("FAT16   ")), Signature: 0xaa55,
	}
	if err := checkNames(files); err != nil {
		return nil, err
	}
	volume := make([]byte, b.dataAt())
	root := encode(dirEntry{Name: b.Label, Attributes: attrLabel, Date: fatEpoch})
	chains := []uint16{0xff00 | uint16(b.Media), endOfChain}
	for i, f := range files {
		e := dirEntry{Name: shortAlias(f.Name, i+1), Attributes: attrArchive, Date: fatEpoch, Size: uint32(len(f.Data))}
		room := roundUp(int64(len(f.Data)), b.clusterSize())
		if int64(len(volume))+room > p.Size {
			return nil, fmt.Errorf("%s doesn't fit the boot partition's %d MiB", f.Name, p.Size/mib)
		}
		if room > 0 {
			e.Cluster = uint16(len(chains))
			for range room/b.clusterSize() - 1 {
				chains = append(chains, uint16(len(chains)+1))
			}
			chains = append(chains, endOfChain)
			volume = append(append(volume, f.Data...), make([]byte, room-int64(len(f.Data)))...)
		}
		root = append(append(root, longEntries(f.Name, e.checksum())...), encode(e)...)
	}
	if len(root) > int(b.RootEntries)*dirEntrySize {
		return nil, fmt.Errorf("%d files are too many for the boot partition", len(files))
	}
	copy(volume, encode(b))
	for n := range b.Tables {
		copy(volume[b.tableAt(n):], encode(chains))
	}
	copy(volume[b.rootAt():], root)
	return volume, nil
}

func checkNames(files []File) error {
	seen := map[string]bool{}
	for _, f := range files {
		if f.Name == "" || len(f.Name) > 255 || strings.TrimRight(f.Name, ". ") != f.Name ||
			strings.ContainsAny(f.Name, `"*/:<>?\|`) || strings.ContainsFunc(f.Name, unicode.IsControl) {
			return fmt.Errorf("%q can't name a file on the boot partition", f.Name)
		}
		folded := strings.ToLower(f.Name)
		if seen[folded] {
			return fmt.Errorf("the boot partition can't hold two files named %q", f.Name)
		}
		seen[folded] = true
	}
	return nil
}

// shortAlias gives the nth file a unique 8.3 name.
func shortAlias(name string, n int) [11]byte {
	plain := func(r rune) rune {
		if r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToUpper(r)
	}
	extension := path.Ext(name)
	base := fmt.Sprintf("%.4s~%d", strings.Map(plain, strings.TrimSuffix(name, extension)), n)
	return [11]byte(fmt.Appendf(nil, "%-8s%-3.3s", base, strings.Map(plain, extension)))
}

func longEntries(name string, checksum byte) []byte {
	const perEntry = len(longNameOffsets)
	units := utf16.Encode([]rune(name))
	for pad := uint16(0); len(units)%perEntry != 0; pad = 0xffff {
		units = append(units, pad)
	}
	var entries []byte
	for n := len(units) / perEntry; n > 0; n-- {
		raw := make([]byte, dirEntrySize)
		raw[0], raw[11], raw[13] = byte(n), attrLongName, checksum
		for i, at := range longNameOffsets {
			le.PutUint16(raw[at:], units[(n-1)*perEntry+i])
		}
		entries = append(entries, raw...)
	}
	entries[0] |= lastPart
	return entries
}
