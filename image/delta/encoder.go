package delta

import (
	"encoding/binary"

	"github.com/klauspost/compress/zstd"
)

// A segment ends once its columns hold fullSegment bytes, or it describes longestSegment. An interrupted reader fetches
// one segment again. One more step can't take it past the format's limits.
const (
	fullSegment    = 1 << 20
	longestSegment = 1 << 30
)

// Encoder builds a delta in memory. The same inputs give the same bytes.
type Encoder struct {
	old    []byte
	tables []table
	zstd   *zstd.Encoder

	segments []Segment
	packed   []byte

	// These describe the unfinished segment. cursor is the position in old after its last step.
	columns      [columns][]byte
	size, cursor int
}

// NewEncoder returns an encoder that looks for matches in the given ranges of old. A match may extend past them.
func NewEncoder(old []byte, search []Range) (*Encoder, error) {
	compressor, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression),
		zstd.WithWindowSize(maxColumn), zstd.WithEncoderConcurrency(1))
	// A short key finds short matches. A long key finds the right one among the many places that start alike.
	tables := []table{newTable(32, old, search), newTable(8, old, search)}
	return &Encoder{old: old, tables: tables, zstd: compressor}, err
}

// Add appends data to what the delta describes. guess is where its old form may start.
func (e *Encoder) Add(data []byte, guess int64) {
	matcher{e.old, data, e.tables}.each(int(guess), func(m match, literal []byte) {
		for m.start < m.end || len(literal) > 0 {
			size, extra := min(m.end-m.start, maxStep), 0
			if m.start+size == m.end {
				extra = min(len(literal), maxStep)
			}
			e.addStep(data[m.start:][:size], m.start+m.shift, literal[:extra])
			m.start, literal = m.start+size, literal[extra:]
		}
	})
}

// addStep describes copied, which resembles the old data at from, and then literal.
func (e *Encoder) addStep(copied []byte, from int, literal []byte) {
	if len(copied) == 0 {
		from = e.cursor
	}
	edits := 0
	for at, last := 0, 0; at < len(copied); at++ {
		if copied[at] == e.old[from+at] {
			continue
		}
		amount := int32(word(copied[at:]) - word(e.old[from+at:from+len(copied)]))
		e.columns[gaps] = binary.AppendUvarint(e.columns[gaps], uint64(at-last))
		e.columns[amounts] = binary.AppendVarint(e.columns[amounts], int64(amount))
		last = at + wordSize
		at = last - 1
		edits++
	}
	e.columns[steps] = binary.AppendVarint(e.columns[steps], int64(from-e.cursor))
	for _, n := range []int{len(copied), edits, len(literal)} {
		e.columns[steps] = binary.AppendUvarint(e.columns[steps], uint64(n))
	}
	e.columns[literals] = append(e.columns[literals], literal...)
	e.size += len(copied) + len(literal)
	e.cursor = from + len(copied) + len(literal)

	held := 0
	for _, column := range e.columns {
		held += len(column)
	}
	if held >= fullSegment || e.size >= longestSegment {
		e.EndSegment()
	}
}

// EndSegment lets a reader get the data so far without fetching what follows.
func (e *Encoder) EndSegment() {
	if e.size == 0 {
		return
	}
	start := len(e.packed)
	for i, column := range e.columns {
		frame := e.zstd.EncodeAll(column, nil)
		e.packed = append(le.AppendUint32(e.packed, uint32(len(frame))), frame...)
		e.columns[i] = column[:0]
	}
	e.segments = append(e.segments, Segment{uint32(e.size), uint32(len(e.packed) - start)})
	e.size, e.cursor = 0, 0
}

// Finish returns the list of segments, and their bytes.
func (e *Encoder) Finish() ([]Segment, []byte) {
	e.EndSegment()
	return e.segments, e.packed
}
