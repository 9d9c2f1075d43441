package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"monok8s.io/monok8s/internal/textfile"
)

// Hint is a format's own advice for a syntax error on a line that matches a pattern.
type Hint struct {
	Line   *regexp.Regexp
	Advice string
}

// AdviceNoBreakSpace is for a line with U+00A0, which looks like a space and is part of a word in YAML.
const AdviceNoBreakSpace = "there is a no-break space here or just above, as in text copied from a web page; " +
	"type plain spaces"

// maxSearched is the size of the largest text that is parsed again and again to find the line of an error.
const maxSearched = 64 << 10

var (
	parserError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	tabIndent   = regexp.MustCompile(`^ *\t`)
)

// explainSyntax turns the parser's error into one with a line and advice. It repeats nothing of the text, which may
// hold secrets.
func explainSyntax(text []byte, err error, hints []Hint) error {
	lines := bytes.SplitAfter(text, []byte("\n"))
	match := parserError.FindStringSubmatch(err.Error())
	number, _ := strconv.Atoi(match[1]) // Zero means that the parser names no line.
	if len(text) <= maxSearched {
		number = faultyLine(lines, err)
	}
	number = min(number, len(lines))
	line, previous := "", ""
	if number > 0 {
		line, previous = string(lines[number-1]), string(lines[max(0, number-2)])
	}
	cause, advice := diagnose(match[2], line, previous, hints)
	message := fmt.Sprintf("not valid YAML (%s); %s", cause, advice)
	if number == 0 {
		return errors.New(message)
	}
	return &textfile.LineError{Line: number, Cause: message}
}

// faultyLine returns the number of the first line with which the text fails in the same way. The parser often names
// the start of the enclosing block, or no line at all.
func faultyLine(lines [][]byte, err error) int {
	return 1 + sort.Search(len(lines)-1, func(i int) bool {
		_, partial := documents(bytes.Join(lines[:i+1], nil))
		return partial != nil && partial.Error() == err.Error()
	})
}

func diagnose(parserCause, line, previous string, hints []Hint) (cause, advice string) {
	switch {
	case strings.HasPrefix(parserCause, "unknown anchor"):
		// The parser's message would repeat the value.
		return "unknown alias", "put quotes around a value that starts with *"
	case strings.Contains(parserCause, "control characters"):
		return parserCause, "remove the invisible character"
	case tabIndent.MatchString(line):
		return parserCause, "indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		return parserCause, "remove the ``` lines that came with the pasted text"
	case strings.Contains(previous+line, "\u00a0"):
		// A key with such a space runs on into the next line, which then fails.
		return parserCause, AdviceNoBreakSpace
	}
	for _, hint := range hints {
		if hint.Line.MatchString(line) {
			return parserCause, hint.Advice
		}
	}
	if strings.Contains(parserCause, "<document start>") {
		return parserCause, `the document above has ended; check the indentation, or put a line of "---" between objects`
	}
	return parserCause, "check the indentation, colons, quotes and brackets here and on the line before"
}
