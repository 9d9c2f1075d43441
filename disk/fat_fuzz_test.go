package disk

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

// sparseVolume has zeros after its bytes.
type sparseVolume []byte

func (v sparseVolume) ReadAt(into []byte, at int64) (int, error) {
	clear(into)
	copy(into, v[min(at, int64(len(v))):])
	return len(into), nil
}

// FuzzFAT changes the parts of a boot partition that describe its files, as another computer may.
func FuzzFAT(f *testing.F) {
	p := Partition{Size: 16 * mib}
	valid, err := makeFAT(p, []File{{"monok8s.yaml", bytes.Repeat([]byte("a"), 5000)}, {"EFI/BOOT.SCR", []byte("b")}})
	require.NoError(f, err)
	layout := newFATWriter(p, "").bootSector
	table, root := layout.tableAt(0), layout.rootAt()
	f.Add(valid[:64], valid[table:table+32], valid[root:root+8*dirEntrySize])
	f.Fuzz(func(t *testing.T, head, chains, entries []byte) {
		volume := bytes.Clone(valid)
		copy(volume, head)
		copy(volume[table:], chains)
		copy(volume[root:], entries)
		open := func() *io.SectionReader { return io.NewSectionReader(sparseVolume(volume), 0, p.Size) }
		files, _ := readFAT(open(), func(name string) bool { return name == "monok8s.yaml" })
		for _, file := range files {
			require.LessOrEqual(t, int64(len(file.Data)), p.Size)
		}
		writes, _ := planReplace(open(), "monok8s.yaml", []byte("new"))
		for _, w := range writes {
			require.True(t, w.at >= 0 && w.at+int64(len(w.data)) <= p.Size, "a write at %d leaves the partition", w.at)
		}
	})
}
