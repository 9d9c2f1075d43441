package delta

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// ErrDamaged is the error for a delta that can't be decoded.
var ErrDamaged = errors.New("it is damaged")

// ReadFunc fills p with the bytes at offset.
type ReadFunc func(p []byte, offset int64) error

// Reader rebuilds the data that a delta describes. It holds one segment at a time, and only moves forward. It can't
// tell whether the result is right: the caller must check that.
type Reader struct {
	old, packed ReadFunc
	zstd        *zstd.Decoder

	// segments are those that haven't been reached. The first is at packedOffset, and describes the data from segmentEnd.
	segments                 []Segment
	packedOffset, segmentEnd int64
	frames                   []byte
	buffers, unread          [columns][]byte
	cursor                   int64

	// data is the result of the last step, which ends at position.
	data     []byte
	position int64
}

// NewReader returns a reader of the delta with these segments, whose bytes packed supplies.
func NewReader(segments []Segment, packed, old ReadFunc) (*Reader, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxColumn))
	return &Reader{old: old, packed: packed, zstd: decoder, segments: segments}, err
}

// Read fills p with the data at offset, which may not be before the end of the last read. It fetches nothing for the
// segments that it skips, and reads no old data for the steps that it skips.
func (r *Reader) Read(p []byte, offset int64) error {
	for len(p) > 0 {
		var err error
		switch ahead := r.position - offset; {
		case ahead > int64(len(r.data)):
			err = ErrDamaged
		case ahead > 0:
			n := copy(p, r.data[int64(len(r.data))-ahead:])
			p, offset = p[n:], offset+int64(n)
		case offset >= r.segmentEnd:
			err = r.nextSegment(offset)
		default:
			err = r.nextStep(offset)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nextSegment moves on by one segment, and loads it if it holds offset.
func (r *Reader) nextSegment(offset int64) error {
	if len(r.segments) == 0 || r.segments[0].Packed > maxPacked {
		return ErrDamaged
	}
	next, packedOffset := r.segments[0], r.packedOffset
	r.segments, r.position, r.data, r.cursor = r.segments[1:], r.segmentEnd, r.data[:0], 0
	r.segmentEnd += int64(next.Size)
	r.packedOffset += int64(next.Packed)
	if offset >= r.segmentEnd {
		return nil
	}
	r.frames = resize(r.frames, int(next.Packed))
	if err := r.packed(r.frames, packedOffset); err != nil {
		return err
	}
	rest := r.frames
	for i := range r.buffers {
		if len(rest) < 4 || int64(le.Uint32(rest)) > int64(len(rest)-4) {
			return ErrDamaged
		}
		end := 4 + le.Uint32(rest)
		column, err := r.zstd.DecodeAll(rest[4:end], r.buffers[i][:0])
		if err != nil {
			return ErrDamaged
		}
		r.buffers[i], r.unread[i], rest = column, column, rest[end:]
	}
	return nil
}

// nextStep decodes one step. If that ends before offset, its data is not valid.
func (r *Reader) nextStep(offset int64) error {
	valid := true
	number := func(column int, limit uint64) uint64 {
		value, n := binary.Uvarint(r.unread[column])
		if n <= 0 || value > limit {
			valid = false
			return 0
		}
		r.unread[column] = r.unread[column][n:]
		return value
	}
	signed := func(column int) int64 {
		value := number(column, 1<<40)
		return int64(value>>1) ^ -int64(value&1)
	}
	from := r.cursor + signed(steps)
	copied, edits := int(number(steps, maxStep)), number(steps, maxStep)
	size := copied + int(number(steps, uint64(min(maxStep, len(r.unread[literals])))))
	r.cursor = from + int64(size)
	r.position += int64(size)
	if !valid || from < 0 || size == 0 || r.position > r.segmentEnd {
		return ErrDamaged
	}
	// The last edit may reach past the copy. The literal then overwrites that part.
	r.data = resize(r.data, size+wordSize)
	if r.position > offset && copied > 0 {
		if err := r.old(r.data[:copied], from); err != nil {
			return err
		}
	}
	at := 0
	for range edits {
		at += int(number(gaps, maxStep))
		amount := uint32(signed(amounts))
		if !valid || at >= copied {
			return ErrDamaged
		}
		le.PutUint32(r.data[at:], le.Uint32(r.data[at:])+amount)
		at += wordSize
	}
	r.data = r.data[:size]
	r.unread[literals] = r.unread[literals][copy(r.data[copied:], r.unread[literals]):]
	return nil
}

func resize(buffer []byte, size int) []byte { return slices.Grow(buffer[:0], size)[:size] }
