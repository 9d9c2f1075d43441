//go:build linux

package console

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	prompt     = "monok8s> "
	maxLine    = 64 << 10
	maxHistory = 100

	keyInterrupt = 'C' - '@'
	keyBackspace = 'H' - '@'
	keyRedraw    = 'L' - '@'
	keyReprint   = 'R' - '@'
	keyEraseLine = 'U' - '@'
	keyEraseWord = 'W' - '@'
	keyEscape    = 0x1b
	keyDelete    = 0x7f
)

// editor turns keys into lines. It edits only at the end of the line, and never
// moves the cursor up or to a column: the agent and the kernel print on the same
// screen, so where anything is can't be known.
type editor struct {
	line    []rune
	partial []byte // the start of a character or of an escape sequence
	spoiled bool   // the line lost characters to maxLine
	history []string
	back    int // how far up the history the line is from
}

// press takes one byte and returns what to print. If done, line is complete.
func (e *editor) press(key byte) (echo, line string, done bool) {
	if key >= ' ' && key != keyDelete {
		return e.compose(key), "", false
	}
	e.partial = nil
	switch key {
	case '\r', '\n':
		if e.spoiled {
			e.take()
			return "\nthat line is too long\n", "", true
		}
		line = e.take()
		e.remember(line)
		return "\n", line, true
	case keyInterrupt:
		e.take()
		return "^C\n", "", true
	case keyBackspace, keyDelete:
		echo = e.cut(max(0, len(e.line)-1))
	case keyEraseLine:
		echo = e.cut(0)
	case keyEraseWord:
		text := strings.TrimRight(string(e.line), " ")
		echo = e.cut(utf8.RuneCountInString(text[:strings.LastIndexByte(text, ' ')+1]))
	case keyRedraw, keyReprint:
		echo = "\n" + prompt + string(e.line)
	case keyEscape:
		e.partial = []byte{key}
	case '\t':
		echo = e.add(' ')
	}
	return echo, "", false
}

// compose gathers the bytes of one character or escape sequence.
func (e *editor) compose(key byte) string {
	e.partial = append(e.partial, key)
	sequence := string(e.partial)
	if e.partial[0] != keyEscape {
		if !utf8.FullRune(e.partial) {
			return ""
		}
		e.partial = nil
		// After a broken character, the byte that showed it may be a good one.
		if r, _ := utf8.DecodeLastRuneInString(sequence); r != utf8.RuneError && unicode.IsGraphic(r) {
			return e.add(r)
		}
		return ""
	}
	introduced := sequence[1] == '[' || sequence[1] == 'O'
	if introduced && (len(sequence) == 2 || key < '@') && len(sequence) < 32 {
		return ""
	}
	e.partial = nil
	switch {
	case !introduced:
		return e.compose(key) // Escape was pressed on its own.
	case sequence[2:] == "A":
		return e.recall(e.back + 1)
	case sequence[2:] == "B":
		return e.recall(e.back - 1)
	}
	return ""
}

func (e *editor) add(r rune) string {
	if len(e.line) >= maxLine {
		e.spoiled = true
		return ""
	}
	e.line = append(e.line, r)
	return string(r)
}

// cut shortens the line to the given length.
func (e *editor) cut(length int) string {
	echo := strings.Repeat("\b \b", len(e.line)-length)
	e.line = e.line[:length]
	e.spoiled = e.spoiled && length > 0
	return echo
}

func (e *editor) take() string {
	line := string(e.line)
	e.line, e.back, e.spoiled = nil, 0, false
	return line
}

func (e *editor) remember(line string) {
	if strings.TrimSpace(line) != "" && (len(e.history) == 0 || e.history[len(e.history)-1] != line) {
		e.history = append(e.history[max(0, len(e.history)+1-maxHistory):], line)
	}
}

func (e *editor) recall(back int) string {
	if back < 0 || back > len(e.history) {
		return ""
	}
	echo := e.cut(0)
	if e.back = back; back > 0 {
		e.line = []rune(e.history[len(e.history)-back])
	}
	return echo + string(e.line)
}
