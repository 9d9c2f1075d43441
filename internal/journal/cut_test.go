package journal

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const sector = 512

// records span a few sectors, and often agree in some, as real ones do.
var records = rapid.Custom(func(t *rapid.T) record {
	return record{
		Phase: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "phase"),
		Note: strings.Repeat(rapid.SampledFrom([]string{"x", "y"}).Draw(t, "letter"),
			rapid.SampledFrom([]int{0, 600, 1200}).Draw(t, "length")),
	}
})

// writesOf returns what Save would write to a file that holds data.
func writesOf(t require.TestingT, data []byte, r record) []write {
	body, err := json.Marshal(r)
	require.NoError(t, err)
	return plan(slices.Clone(data), encode(body))
}

// tear does part of a write: its first bytes, or any of its sectors, of which
// some may come out as rubbish.
func tear(t *rapid.T, data []byte, w write) {
	if rapid.Bool().Draw(t, "in order") {
		end := rapid.OneOf(rapid.IntRange(0, len(w.data)), rapid.IntRange(0, min(len(w.data), 3*sector))).Draw(t, "bytes")
		copy(data[w.offset:], w.data[:end])
		return
	}
	// The last fate is shared by the padding, so that it often stays whole.
	fates := rapid.SliceOfN(rapid.SampledFrom([]string{"written", "lost", "rubbish"}), 4, 4).Draw(t, "sectors")
	for i := 0; i*sector < len(w.data); i++ {
		at := data[int(w.offset)+i*sector:][:sector]
		switch fates[min(i, len(fates)-1)] {
		case "written":
			copy(at, w.data[i*sector:])
		case "rubbish":
			copy(at, bytes.Repeat([]byte{0xff}, sector))
		}
	}
}

func TestCutSavesLeaveTheOldRecordOrTheNew(t *testing.T) {
	f := holding(t, nil)
	rapid.Check(t, func(t *rapid.T) {
		data, old := read(t, goldenPath), goldenRecord
		for _, next := range rapid.SliceOfN(records, 1, 20).Draw(t, "records") {
			writes := writesOf(t, data, next)
			done := rapid.IntRange(0, len(writes)).Draw(t, "whole writes")
			for _, w := range writes[:done] {
				copy(data[w.offset:], w.data)
			}
			allowed := []record{next}
			if done < len(writes) {
				tear(t, data, writes[done])
				allowed = append(allowed, old)
			}
			overwrite(t, f, data)
			old = load(t, f)
			require.Contains(t, allowed, old)
		}
	})
}

// overwrite doesn't truncate, which makes some file systems flush.
func overwrite(t require.TestingT, f File[record], data []byte) {
	file, err := os.OpenFile(f.Path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.Write(data)
	require.NoError(t, err)
}

func TestSecondCutDoesNotFinishTheFirstSave(t *testing.T) {
	note := strings.Repeat("x", sector)
	data := read(t, goldenPath)
	// Only the first sector of one save arrives, and all but that of the next.
	copy(data, writesOf(t, data, record{Phase: "a", Note: note})[0].data[:sector])
	require.Equal(t, goldenRecord, load(t, holding(t, data)))

	next := record{Phase: "b", Note: note}
	for _, w := range writesOf(t, data, next) {
		torn := slices.Clone(data)
		copy(torn[w.offset+sector:], w.data[min(sector, len(w.data)):])
		assert.Contains(t, []record{goldenRecord, next}, load(t, holding(t, torn)))
		copy(data[w.offset:], w.data)
	}
}
