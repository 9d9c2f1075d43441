package delta

import "math/bits"

// Range is a run of bytes.
type Range struct{ Offset, Size int64 }

// End returns the offset after the last byte.
func (r Range) End() int64 { return r.Offset + r.Size }

// stride is the distance between the indexed positions. Positions past 2^32 strides, or 16 GiB, are never found.
const stride = 4

// table maps the hash of a fixed number of bytes to one position where they occur. For a large program it is built
// many times faster than a suffix array.
type table struct {
	keySize int
	shift   int
	// slots hold positions, divided by stride.
	slots []uint32
}

func newTable(keySize int, old []byte, search []Range) table {
	var size int64
	for _, r := range search {
		size += r.Size
	}
	width := bits.Len64(uint64(size/stride)) + 1
	t := table{keySize, 64 - width, make([]uint32, 1<<width)}
	for _, r := range search {
		for at := r.Offset / stride * stride; at < r.End() && at+int64(keySize) <= int64(len(old)); at += stride {
			if slot := t.slot(old[at:]); *slot == 0 {
				*slot = uint32(at / stride)
			}
		}
	}
	return t
}

func (t table) slot(data []byte) *uint32 {
	var hash uint64
	for i := 0; i < t.keySize; i += 8 {
		hash = (bits.RotateLeft64(hash, 29) ^ le.Uint64(data[i:])) * 0x9e3779b97f4a7c15
	}
	return &t.slots[hash>>t.shift]
}

// find returns a position that may hold the start of data.
func (t table) find(data []byte) (at int, ok bool) {
	if len(data) < t.keySize {
		return 0, false
	}
	at = int(*t.slot(data)) * stride
	return at, at != 0
}
