package journal

import (
	"encoding/binary"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type record struct{ Phase, Note string }

var goldenRecord = record{Phase: "flashing", Note: "v1.36.3-r1"}

const goldenPath = "testdata/format-1.journal"

func newFile(t *testing.T) File[record] {
	return File[record]{Path: filepath.Join(t.TempDir(), "journal", "upgrade")}
}

func holding(t *testing.T, data []byte) File[record] {
	f := File[record]{Path: filepath.Join(t.TempDir(), "upgrade")}
	require.NoError(t, os.WriteFile(f.Path, data, 0o600))
	return f
}

func read(t require.TestingT, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func load(t require.TestingT, f File[record]) record {
	r, err := f.Load()
	require.NoError(t, err)
	return r
}

func TestFormatStaysAsItIs(t *testing.T) {
	assert.Equal(t, goldenRecord, load(t, File[record]{Path: goldenPath}))
	f := newFile(t)
	require.NoError(t, f.Save(goldenRecord))
	assert.Equal(t, read(t, goldenPath), read(t, f.Path))
}

func TestMissingFileIsTheZeroRecord(t *testing.T) {
	assert.Zero(t, load(t, newFile(t)))
}

func TestLaterSavesNeedNoNewSpace(t *testing.T) {
	f := newFile(t)
	require.NoError(t, f.Save(goldenRecord))
	before, err := os.Stat(f.Path)
	require.NoError(t, err)

	for _, r := range []record{{Note: strings.Repeat("long", 4000)}, {Phase: "short"}} {
		require.NoError(t, f.Save(r))
		assert.Equal(t, r, load(t, f))
	}
	after, err := os.Stat(f.Path)
	require.NoError(t, err)
	assert.True(t, os.SameFile(before, after))
	assert.Equal(t, before.Size(), after.Size())
	assert.Equal(t, fs.FileMode(0o600), after.Mode())
}

func TestTooLargeRecordLeavesTheOldOne(t *testing.T) {
	f := newFile(t)
	largest := record{Note: strings.Repeat("x", copySize-headerSize-len(`{"Phase":"","Note":""}`))}
	require.NoError(t, f.Save(largest))
	assert.ErrorContains(t, f.Save(record{Note: largest.Note + "x"}), "too large")
	assert.Equal(t, largest, load(t, f))
}

func TestOneDamagedCopyIsSurvivedAndTwoAreReported(t *testing.T) {
	for _, offset := range []int{0, 4, 8, 12, headerSize, copySize - 1} {
		first, second := read(t, goldenPath), read(t, goldenPath)
		first[offset] ^= 1
		second[copySize+offset] ^= 1
		assert.Equal(t, goldenRecord, load(t, holding(t, first)))
		assert.Equal(t, goldenRecord, load(t, holding(t, second)))

		f := holding(t, slices.Concat(first[:copySize], second[copySize:]))
		_, err := f.Load()
		assert.ErrorIs(t, err, ErrDamaged)
		assert.ErrorContains(t, err, f.Path)
	}
}

func TestTruncatedFileIsReadIfItCanBeAndRepairedBySave(t *testing.T) {
	whole := read(t, goldenPath)
	for _, size := range []int{0, 3, headerSize, copySize - 1, copySize, copySize + 1, 2*copySize - 1} {
		f := holding(t, whole[:size])
		if got, err := f.Load(); size < copySize {
			assert.ErrorIs(t, err, ErrDamaged, "%d bytes", size)
		} else {
			assert.NoError(t, err)
			assert.Equal(t, goldenRecord, got)
		}
		require.NoError(t, f.Save(goldenRecord))
		assert.Equal(t, whole, read(t, f.Path))
	}
}

func TestUnknownFieldsAreIgnored(t *testing.T) {
	f := holding(t, encode([]byte(`{"Phase":"flashing","Later":1}`)))
	assert.Equal(t, record{Phase: "flashing"}, load(t, f))
}

func TestWholeCopyThatMakesNoSenseIsRefused(t *testing.T) {
	withField := func(offset int, value uint32) []byte {
		block := encode([]byte("{}"))
		binary.LittleEndian.PutUint32(block[offset:], value)
		binary.LittleEndian.PutUint32(block[4:], crc32.ChecksumIEEE(block[8:]))
		return block
	}
	for message, data := range map[string][]byte{
		// The second copy is readable, but out of date.
		"it has format 2":  slices.Concat(withField(8, 2), encode([]byte("{}"))),
		"damaged":          withField(12, copySize),
		"cannot unmarshal": encode([]byte(`{"Phase":1}`)),
	} {
		_, err := holding(t, data).Load()
		assert.ErrorContains(t, err, message)
	}
}
