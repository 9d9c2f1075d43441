package delta

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // It never fails.
	return data
}

// counted reads data, and adds to *read how much.
func counted(data []byte, read *int) ReadFunc {
	return func(p []byte, offset int64) error {
		if offset+int64(len(p)) > int64(len(data)) {
			return errors.New("past the end")
		}
		*read += copy(p, data[offset:])
		return nil
	}
}

func encode(t testing.TB, old, data []byte) ([]Segment, []byte) {
	e, err := NewEncoder(old, []Range{{0, int64(len(old))}})
	require.NoError(t, err)
	e.Add(data, 0)
	return e.Finish()
}

// roundTrip returns the size of the delta.
func roundTrip(t *testing.T, old, data []byte) int {
	segments, packed := encode(t, old, data)
	r, err := NewReader(segments, counted(packed, new(int)), counted(old, new(int)))
	require.NoError(t, err)
	got := make([]byte, len(data))
	require.NoError(t, r.Read(got, 0))
	require.True(t, bytes.Equal(data, got))
	assert.ErrorIs(t, r.Read(make([]byte, 1), int64(len(data))), ErrDamaged)
	return len(packed)
}

func TestMovedCodeWithNewAddressesCostsLittle(t *testing.T) {
	old := noise(1, 1<<20)
	data := slices.Concat(old[600001:], []byte("new code"), old[:600001])
	for at := 0; at+wordSize < len(data); at += 50 {
		le.PutUint32(data[at:], le.Uint32(data[at:])+0x1f0)
	}
	assert.Less(t, roundTrip(t, old, data), 500)
}

func TestDenseEditsAndLongLiteralsStayWithinTheLimits(t *testing.T) {
	old := noise(1, 4<<20)
	data := slices.Concat(old, noise(2, 3<<20))
	for at := 100; at < len(old); at += 10 {
		copy(data[at:], data[len(old)+at/2:][:wordSize])
	}
	roundTrip(t, old, data)
}

func TestSkippedDataIsNotRead(t *testing.T) {
	old := noise(1, 4<<20)
	data := slices.Concat(noise(2, 2*fullSegment), old)
	segments, packed := encode(t, old, data)
	var fetched, read int
	r, err := NewReader(segments, counted(packed, &fetched), counted(old, &read))
	require.NoError(t, err)
	got := make([]byte, 100)
	require.NoError(t, r.Read(got, int64(len(data)-100)))
	assert.Equal(t, data[len(data)-100:], got)
	assert.Less(t, fetched, 1000)
	assert.LessOrEqual(t, read, maxStep)
}

func FuzzRoundTrip(f *testing.F) {
	old := noise(1, 300)
	f.Add(old, slices.Concat(old[150:], []byte("new"), old[:100], []byte{1}, old[101:150]))
	f.Add([]byte{}, old)
	f.Add(old, []byte{})
	f.Fuzz(func(t *testing.T, old, data []byte) { roundTrip(t, old, data) })
}

// FuzzReader compresses the columns itself, so that changes get past zstd's checksum.
func FuzzReader(f *testing.F) {
	old := noise(1, 1000)
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	require.NoError(f, err)
	f.Add([]byte{8, 100, 2, 3, 1, 50, 0, 0}, []byte{5, 90}, []byte{2, 3}, []byte("new"), uint16(153), uint16(0))
	f.Fuzz(func(t *testing.T, steps, gaps, amounts, literals []byte, size, offset uint16) {
		var packed []byte
		for _, column := range [][]byte{steps, gaps, amounts, literals} {
			frame := encoder.EncodeAll(column, nil)
			packed = append(le.AppendUint32(packed, uint32(len(frame))), frame...)
		}
		segments := []Segment{{uint32(size), uint32(len(packed))}}
		r, err := NewReader(segments, counted(packed, new(int)), counted(old, new(int)))
		require.NoError(t, err)
		assert.Error(t, r.Read(make([]byte, int(size)+1), int64(offset)), "it gave more than the segment describes")
	})
}
