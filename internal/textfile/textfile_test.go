package textfile

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestEveryEditorsFileReadsTheSame(t *testing.T) {
	const clean = "rack: Küche 🍳\nshelf: 2\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, saved := range map[string]string{
		"clean":               clean,
		"CRLF":                windows,
		"CR":                  strings.ReplaceAll(clean, "\n", "\r"),
		"mark":                "\ufeff" + windows,
		"two marks":           "\ufeff\ufeff" + clean,
		"joined files":        strings.Replace(clean, "\n", "\n\ufeff", 1),
		"UTF-16LE":            inUTF16(binary.LittleEndian, "\ufeff"+windows),
		"UTF-16BE":            inUTF16(binary.BigEndian, "\ufeff"+windows),
		"UTF-16LE, no mark":   inUTF16(binary.LittleEndian, windows),
		"UTF-16BE, no mark":   inUTF16(binary.BigEndian, clean),
		"UTF-16LE, Unix ends": inUTF16(binary.LittleEndian, "\ufeff"+clean),
	} {
		got, err := Decode([]byte(saved))
		require.NoError(t, err, name)
		assert.Equal(t, clean, string(got), name)
	}
}

func TestWhatIsNotTextIsRefusedWithItsLine(t *testing.T) {
	wide := inUTF16(binary.LittleEndian, "\ufeffa\r\nb")
	for saved, cause := range map[string]string{
		"a\r\nK\xfcche\r\n":     "line 2: has a character that isn't UTF-8",
		"a\nb\n\x00\x00\x00":    "line 3: has a NUL byte",
		wide + "c":              "line 2: has broken UTF-16",
		wide + "\x3c\xd8":       "line 2: has broken UTF-16",
		wide + "\x3c\xd8\n\x00": "line 2: has broken UTF-16",
		`{\rtf1\ansi spec:}`:    "save it as plain text",
	} {
		_, err := Decode([]byte(saved))
		assert.ErrorContains(t, err, cause)
	}
}

func TestOneMiBIsTheLimit(t *testing.T) {
	_, err := Decode([]byte(strings.Repeat("#", MaxSize)))
	require.NoError(t, err)

	path := filepath.Join(t.TempDir(), "disk.img")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, 64*MaxSize))
	data, err := ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, MaxSize+1, len(data))
	_, err = Decode(data)
	assert.ErrorIs(t, err, errTooLarge)
}
