// Package text formats sizes and untrusted strings for a terminal.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Bytes is a size that prints in binary units.
type Bytes int64

func (b Bytes) String() string {
	switch {
	case b >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(b)/(1<<30))
	case b >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(b)/(1<<20))
	case b >= 1<<10:
		return fmt.Sprintf("%.1f KiB", float64(b)/(1<<10))
	}
	return fmt.Sprintf("%d B", int64(b))
}

// Printable escapes every character that a terminal would act on, as in \x1b, so that a string from a file or a
// server cannot control the terminal. It keeps newlines and tabs.
func Printable(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		invalid := r == utf8.RuneError && size == 1
		if !invalid && (r == '\n' || r == '\t' || unicode.IsGraphic(r)) {
			out.WriteString(s[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return out.String()
}

// Truncate returns at most the first limit bytes of s, without a character that is cut in two or is not UTF-8.
func Truncate(s string, limit int) string { return strings.ToValidUTF8(s[:min(len(s), limit)], "") }
