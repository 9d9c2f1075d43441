package disk

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"monok8s.io/monok8s/bootenv"
)

// fatEpoch is 1 January 1980. A fixed date makes the same files give the same bytes.
const fatEpoch = 1<<5 | 1

// fatWriter builds a FAT16 file system in memory.
type fatWriter struct {
	bootSector
	// volume is the start of the file system. The rest of it is free space.
	volume []byte
	chains []uint16
}

func newFATWriter(p Partition, label string) *fatWriter {
	b := bootSector{
		Jump: [3]byte{0xeb, 0x3c, 0x90}, Maker: [8]byte([]byte("MSWIN4.1")),
		SectorSize: sectorSize, ClusterSectors: 4, Reserved: 8, Tables: 2, TableSectors: 128, RootEntries: 512,
		Media: 0xf8, Track: 32, Heads: 64, Hidden: uint32(p.Offset / sectorSize), Sectors32: uint32(p.Size / sectorSize),
		Drive: 0x80, ExtendedSignature: 0x29, Serial: 0x6d6b3873,
		Label: [11]byte(fmt.Appendf(nil, "%-11s", label)), Type: [8]byte([]byte("FAT16   ")), Signature: 0xaa55,
	}
	return &fatWriter{b, make([]byte, b.dataAt()), []uint16{0xff00 | uint16(b.Media), endOfChain}}
}

// makeFAT returns the start of a new boot partition.
func makeFAT(p Partition, files []File) ([]byte, error) {
	w := newFATWriter(p, "MONOK8S")
	root, err := w.addAll(files, 0)
	if err != nil {
		return nil, err
	}
	return w.finish(root)
}

// makeStateFAT returns the start of the file system through which GRUB writes the boot state. Each file is one sector,
// in the place where package bootenv expects it.
func makeStateFAT(p Partition) ([]byte, error) {
	w := newFATWriter(p, "BOOTSTATE")
	w.chains = append(w.chains, make([]uint16, p.Size/w.clusterSize())...)
	var root []byte
	for i, f := range bootenv.GRUBFiles() {
		cluster := uint16((f.Offset-w.dataAt())/w.clusterSize() + firstCluster)
		w.chains[cluster] = endOfChain
		root = append(root, nameEntry(f.Name, i+1, dirEntry{Attributes: attrArchive, Cluster: cluster, Size: sectorSize})...)
	}
	return w.finish(root)
}

// addAll stores the files of one folder, whose first cluster is given, and returns the folder's entries.
func (w *fatWriter) addAll(files []File, folder uint16) (entries []byte, err error) {
	names, inside := topNames(files)
	if err := checkNames(names); err != nil {
		return nil, err
	}
	for i, f := range names {
		e := dirEntry{Attributes: attrArchive, Size: uint32(len(f.Data))}
		if children := inside[f.Name]; children != nil {
			e.Attributes = attrFolder
			e.Cluster, err = w.addFolder(children, folder)
		} else if e.Cluster, err = w.store(f.Data); err != nil {
			err = fmt.Errorf("%s %w", f.Name, err)
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, nameEntry(f.Name, i+1, e)...)
	}
	return entries, nil
}

// topNames returns the files and folders at the top of a list of paths, and what is inside each folder.
func topNames(files []File) (names []File, inside map[string][]File) {
	inside = map[string][]File{}
	for _, f := range files {
		folder, rest, nested := strings.Cut(f.Name, "/")
		if !nested {
			names = append(names, f)
			continue
		}
		if inside[folder] == nil {
			names = append(names, File{Name: folder})
		}
		inside[folder] = append(inside[folder], File{rest, f.Data})
	}
	return names, inside
}

// addFolder stores a folder in one cluster, and then its files.
func (w *fatWriter) addFolder(files []File, parent uint16) (uint16, error) {
	at := len(w.volume)
	cluster, err := w.store(make([]byte, w.clusterSize()))
	if err != nil {
		return 0, fmt.Errorf("the folder of %s %w", files[0].Name, err)
	}
	entries, err := w.addAll(files, cluster)
	if err != nil {
		return 0, err
	}
	link := func(name string, to uint16) []byte {
		return encode(dirEntry{Name: paddedName(name, ""), Attributes: attrFolder, Date: fatEpoch, Cluster: to})
	}
	entries = slices.Concat(link(".", cluster), link("..", parent), entries)
	if int64(len(entries)) > w.clusterSize() {
		return 0, fmt.Errorf("%d files are too many for a folder of the boot partition", len(files))
	}
	copy(w.volume[at:], entries)
	return cluster, nil
}

// store appends data to the volume, and returns its first cluster.
func (w *fatWriter) store(data []byte) (first uint16, err error) {
	room := roundUp(int64(len(data)), w.clusterSize())
	if int64(len(w.volume))+room > w.size() {
		return 0, fmt.Errorf("doesn't fit the boot partition's %d MiB", w.size()/mib)
	}
	if room == 0 {
		return 0, nil
	}
	first = uint16(len(w.chains))
	for range room/w.clusterSize() - 1 {
		w.chains = append(w.chains, uint16(len(w.chains)+1))
	}
	w.chains = append(w.chains, endOfChain)
	w.volume = append(append(w.volume, data...), make([]byte, room-int64(len(data)))...)
	return first, nil
}

func (w *fatWriter) finish(root []byte) ([]byte, error) {
	root = append(encode(dirEntry{Name: w.Label, Attributes: attrLabel, Date: fatEpoch}), root...)
	if len(root) > int(w.RootEntries)*dirEntrySize {
		return nil, errors.New("the files are too many for the boot partition")
	}
	copy(w.volume, encode(w.bootSector))
	for n := range w.Tables {
		copy(w.volume[w.tableAt(n):], encode(w.chains))
	}
	copy(w.volume[w.rootAt():], root)
	return w.volume, nil
}

// nameEntry returns the entries of the nth file of a folder.
func nameEntry(name string, n int, e dirEntry) []byte {
	e.Name, e.Date = shortAlias(name, n), fatEpoch
	return append(longEntries(name, e.checksum()), encode(e)...)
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

var fitsShortName = regexp.MustCompile(`^([A-Za-z0-9_-]{1,8})(?:\.([A-Za-z0-9]{1,3}))?$`)

// shortAlias gives the nth file a unique 8.3 name. A name that fits stays, for firmware that reads no long names.
func shortAlias(name string, n int) [11]byte {
	if parts := fitsShortName.FindStringSubmatch(name); parts != nil {
		return paddedName(strings.ToUpper(parts[1]), strings.ToUpper(parts[2]))
	}
	plain := func(r rune) rune {
		if r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToUpper(r)
	}
	extension := path.Ext(name)
	base := fmt.Sprintf("%.4s~%d", strings.Map(plain, strings.TrimSuffix(name, extension)), n)
	return paddedName(base, strings.Map(plain, extension))
}

func paddedName(base, extension string) [11]byte {
	return [11]byte(fmt.Appendf(nil, "%-8s%-3.3s", base, extension))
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
