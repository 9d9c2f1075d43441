package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// ReplaceBootFile replaces a file in the boot partition's root folder, and leaves the others as they are. It stores the
// file in free clusters, and then switches to it by writing one sector. So a power cut leaves the old file or the
// new one, provided that the disk leaves each sector either old or new.
func (l Layout) ReplaceBootFile(f File) error {
	var steps []piece
	err := l.view(l.Boot, func(r *io.SectionReader) (err error) {
		steps, err = planReplace(r, f.Name, f.Data)
		return err
	})
	for _, step := range steps {
		if err == nil {
			err = l.writeAndCompare(l.Boot, step)
		}
	}
	if err != nil {
		return fmt.Errorf("replace %s on %s: %w", f.Name, l.Path, err)
	}
	return nil
}

// writeAndCompare reads a write back from the disk, because worn-out flash may accept a write and drop it.
func (l Layout) writeAndCompare(p Partition, w piece) error {
	if err := l.write(p, w.at, w.data); err != nil {
		return err
	}
	path, offset := l.Extent(p)
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := dropCache(f); err != nil {
		return err
	}
	found := make([]byte, len(w.data))
	if _, err := f.ReadAt(found, offset+w.at); err != nil || bytes.Equal(found, w.data) {
		return err
	}
	return errDropsWrites
}

// planReplace returns the writes that replace a file of the root folder, in order. The old clusters are not freed,
// because each further write to a table is a risk.
func planReplace(r *io.SectionReader, name string, data []byte) (steps []piece, err error) {
	v, err := openFAT(r)
	if err != nil {
		return nil, err
	}
	files := listFiles(v.root)
	i := slices.IndexFunc(files, func(e namedEntry) bool { return e.name == name })
	if i < 0 {
		return nil, errors.New("the boot partition has no such file")
	}
	clusters := min(int64(len(v.chains)), (v.size()-v.dataAt())/v.clusterSize()+firstCluster)
	count := int(roundUp(int64(len(data)), v.clusterSize()) / v.clusterSize())
	first := firstCluster
	for ; first+count <= int(clusters); first++ {
		if slices.Max(v.chains[first:first+count]) == 0 {
			break
		}
	}
	if first+count > int(clusters) {
		return nil, errors.New("the boot partition is full")
	}
	chain := make([]uint16, count)
	for n := range chain {
		chain[n] = uint16(first + n + 1)
	}
	chain[count-1] = endOfChain
	steps = []piece{{v.dataAt() + int64(first-firstCluster)*v.clusterSize(), data}}
	for n := range v.Tables {
		steps = append(steps, piece{v.tableAt(n) + 2*int64(first), encode(chain)})
	}
	e := files[i]
	e.Cluster, e.Size = uint16(first), uint32(len(data))
	return append(steps, piece{v.rootAt() + e.offset, encode(e.dirEntry)}), nil
}
