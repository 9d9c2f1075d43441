package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTerminalEscapesStayText(t *testing.T) {
	for text, want := range map[string]string{
		"plain \"é\" \\ 日本\n\tnext": "plain \"é\" \\ 日本\n\tnext",
		"\x1b]0;title\a":            `\x1b]0;title\a`,
		"ok\rforged":                `ok\rforged`,
		"\x9b\u009b\u202e\x7f":      `\x9b\u009b\u202e\x7f`,
	} {
		assert.Equal(t, want, Printable(text))
	}
}

func TestSizesPrintInBinaryUnits(t *testing.T) {
	for size, want := range map[Bytes]string{1023: "1023 B", 1024: "1.0 KiB", 3 << 19: "1.5 MiB", 5 << 30: "5.0 GiB"} {
		assert.Equal(t, want, size.String())
	}
}
