//go:build linux

package console

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"monok8s.io/monok8s/status"
)

const (
	prompt     = "monok8s> "
	maxLine    = 64 << 10
	maxHistory = 100

	keyHome      = 'A' - '@'
	keyEnd       = 'E' - '@'
	keyInterrupt = 'C' - '@'
	keyBackspace = 'H' - '@'
	keyRedraw    = 'L' - '@'
	keyReprint   = 'R' - '@'
	keyEraseLine = 'U' - '@'
	keyEraseWord = 'W' - '@'
	keyEscape    = 0x1b
	keyDelete    = 0x7f
)

// editor turns keys into lines. It moves the cursor only with backspaces and by printing, because the agent prints on
// the same screen and so the cursor's position is unknown.
type editor struct {
	choices    func(words []string) []string
	line, rest []rune // before and after the cursor
	dropped    bool   // the last line was cancelled with Ctrl-C
	partial    []byte // the start of a character or of an escape sequence
	overflowed bool   // the line lost characters to maxLine
	history    []string
	back       int // how far up the history the line is from
}

// press takes one byte and returns what to print. If done, line is complete.
func (e *editor) press(key byte) (echo, line string, done bool) {
	if key >= ' ' && key != keyDelete {
		return e.compose(key), "", false
	}
	e.partial, e.dropped = nil, false
	switch key {
	case '\r', '\n':
		if e.overflowed {
			e.take()
			return "\nthat line is too long\n", "", true
		}
		line = e.take()
		e.remember(line)
		return "\n", line, true
	case keyInterrupt:
		e.take()
		e.dropped = true
		return "^C\n", "", true
	case keyBackspace, keyDelete:
		echo = e.cut(max(0, len(e.line)-1))
	case keyEraseLine:
		echo = e.cut(0)
	case keyEraseWord:
		text := strings.TrimRight(string(e.line), " ")
		echo = e.cut(utf8.RuneCountInString(text[:strings.LastIndexByte(text, ' ')+1]))
	case keyRedraw, keyReprint:
		echo = e.redraw()
	case keyHome:
		echo = e.move(-len(e.line))
	case keyEnd:
		echo = e.move(len(e.rest))
	case keyEscape:
		e.partial = []byte{key}
	case '\t':
		echo = e.complete()
	}
	return echo, "", false
}

// compose collects the bytes of one character or escape sequence.
func (e *editor) compose(key byte) string {
	e.partial = append(e.partial, key)
	sequence := string(e.partial)
	if e.partial[0] != keyEscape {
		if !utf8.FullRune(e.partial) {
			return ""
		}
		e.partial = nil
		// The byte that ends an invalid sequence may be a valid character itself.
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
	if !introduced {
		return e.compose(key) // Escape was pressed on its own.
	}
	switch sequence[2:] {
	case "A":
		return e.recall(e.back + 1)
	case "B":
		return e.recall(e.back - 1)
	case "C":
		return e.move(1)
	case "D":
		return e.move(-1)
	case "H", "1~":
		return e.move(-len(e.line))
	case "F", "4~":
		return e.move(len(e.rest))
	case "3~":
		length := len(e.line)
		return e.move(1) + e.cut(length)
	}
	return ""
}

func (e *editor) add(r rune) string {
	if len(e.line)+len(e.rest) >= maxLine {
		e.overflowed = true
		return ""
	}
	e.line = append(e.line, r)
	return string(r) + e.reprint(0)
}

// reprint prints the text after the cursor and some blanks, and moves the cursor back.
func (e *editor) reprint(blanks int) string {
	return string(e.rest) + strings.Repeat(" ", blanks) + strings.Repeat("\b", len(e.rest)+blanks)
}

func (e *editor) redraw() string { return "\n" + prompt + string(e.line) + e.reprint(0) }

// move moves the cursor to the right, or to the left if by is negative. It stops at the ends of the line.
func (e *editor) move(by int) string {
	all, from := slices.Concat(e.line, e.rest), len(e.line)
	to := min(max(from+by, 0), len(all))
	e.line, e.rest = slices.Clip(all[:to]), all[to:]
	if to < from {
		return strings.Repeat("\b", from-to)
	}
	return string(all[from:to])
}

// complete adds the unambiguous part of a word, or else lists the choices. In a line for the shell, Tab is a space.
func (e *editor) complete() (echo string) {
	text := string(e.line)
	start := strings.LastIndexByte(text, ' ') + 1
	words, begun := strings.Fields(text[:start]), text[start:]
	if e.choices == nil || len(words) > 0 && words[0] == "shell" {
		return e.add(' ')
	}
	var own []string
	if len(words) == 0 {
		own = []string{"help", "shell"}
	} else if words[0] == "ctl" {
		words = words[1:]
	}
	fits := slices.DeleteFunc(append(own, e.choices(words)...), func(word string) bool {
		return !strings.HasPrefix(word, begun)
	})
	if slices.Sort(fits); len(fits) == 0 {
		return ""
	}
	fits = slices.Compact(fits)
	certain := fits[0] + " "
	for len(fits) > 1 && !strings.HasPrefix(fits[len(fits)-1], certain) {
		certain = certain[:len(certain)-1]
	}
	if certain == begun {
		return "\n" + strings.Join(status.Wrap(strings.Join(fits, " "), 79, 10), "\n") + e.redraw()
	}
	for _, r := range certain[len(begun):] {
		echo += e.add(r)
	}
	return echo
}

// cut shortens the text before the cursor to the given length.
func (e *editor) cut(length int) string {
	echo := strings.Repeat("\b", len(e.line)-length) + e.reprint(len(e.line)-length)
	e.line = e.line[:length]
	e.overflowed = e.overflowed && length > 0
	return echo
}

func (e *editor) take() string {
	line := string(e.line) + string(e.rest)
	e.line, e.rest, e.back, e.overflowed = nil, nil, 0, false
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
	echo := e.move(len(e.rest)) + e.cut(0)
	if e.back = back; back > 0 {
		e.line = []rune(e.history[len(e.history)-back])
	}
	return echo + string(e.line)
}
