// Package textfile turns a file as an editor saved it into plain UTF-8 with
// Unix line ends.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxSize is the largest file that Decode takes.
const MaxSize = 1 << 20

// errTooLarge is the error for a file above MaxSize.
var errTooLarge = errors.New("the file is larger than the limit of 1 MiB")

// LineError is an error at a known line. It never quotes the file, which may hold secrets.
type LineError struct {
	Line  int
	Cause string
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

// ReadFile returns a file's bytes for Decode. It stops one byte past MaxSize,
// so that a disk image named by mistake is refused at once.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}

// Decode reads UTF-8 or UTF-16, with or without a byte-order mark, and with any
// system's line ends. It refuses other encodings, because a guess at one would
// change values.
func Decode(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	if order := utf16Order(data); order != nil {
		var err error
		if data, err = fromUTF16(data, order); err != nil {
			return nil, err
		}
	}
	// Joining files, or converting one twice, leaves marks at the start of any line.
	text := bytes.TrimLeft(unixLines(data), "\ufeff")
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))
	if bytes.HasPrefix(text, []byte(`{\rtf`)) {
		return nil, errors.New("the file is rich text (RTF); save it as plain text")
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if bytes.IndexByte(line, 0) >= 0 {
			return nil, &LineError{number, "has a NUL byte, so the file is damaged or isn't text; save it again as UTF-8"}
		}
		if !utf8.Valid(line) {
			return nil, &LineError{number, "has a character that isn't UTF-8; save the file as UTF-8"}
		}
	}
	return text, nil
}

func unixLines(text []byte) []byte {
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
}

// utf16Order returns nil unless data is UTF-16. Without a byte-order mark it looks at the first character, which is
// ASCII in every supported format.
func utf16Order(data []byte) binary.ByteOrder {
	if len(data) < 2 {
		return nil
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if first := order.Uint16(data); first == 0xfeff || (first > 0 && first < utf8.RuneSelf) {
			return order
		}
	}
	return nil
}

// fromUTF16 refuses invalid input, which x/text's decoder would replace.
func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	text := make([]byte, 0, len(data)/2)
	for len(data) >= 2 {
		r, size := rune(order.Uint16(data)), 2
		if utf16.IsSurrogate(r) {
			if len(data) < 4 {
				break
			}
			if r, size = utf16.DecodeRune(r, rune(order.Uint16(data[2:]))), 4; r == utf8.RuneError {
				break
			}
		}
		text, data = utf8.AppendRune(text, r), data[size:]
	}
	if len(data) > 0 {
		line := 1 + bytes.Count(unixLines(text), []byte("\n"))
		return nil, &LineError{line, "has broken UTF-16; save the file as UTF-8"}
	}
	return text, nil
}
