package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// place is a position in a file. Line and field may be missing.
type place struct {
	file  string
	env   bool
	line  int
	field string
}

func (p place) position() string {
	if p.line == 0 {
		return p.file
	}
	return fmt.Sprintf("%s:%d", p.file, p.line)
}

func (p place) String() string {
	if p.field == "" {
		return p.position()
	}
	return p.position() + ": " + p.field
}

// compare orders places as they are read.
func (p place) compare(other place) int {
	switch {
	case p.env == other.env:
		return cmp.Or(strings.Compare(p.file, other.file), cmp.Compare(p.line, other.line))
	case p.env:
		return 1
	}
	return -1
}

// maxFindings keeps a file that isn't a config at all from flooding a serial console.
const maxFindings = 50

type finding struct {
	at  place
	err error
}

// report collects findings. All text from a file passes through it before it appears in a message.
type report struct {
	findings []finding
	dropped  int
}

func (r *report) full() bool { return len(r.findings) == maxFindings }

func (r *report) add(at place, err error) {
	if r.full() {
		r.dropped++
		return
	}
	r.findings = append(r.findings, finding{at, err})
}

func (r *report) lines() []string {
	slices.SortStableFunc(r.findings, func(a, b finding) int { return a.at.compare(b.at) })
	var lines []string
	for _, f := range r.findings {
		lines = append(lines, printable(f.at.String()+": "+hideSecrets(f.err.Error())))
	}
	if r.dropped > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", r.dropped))
	}
	return lines
}

func (r *report) err() error {
	if len(r.findings) == 0 {
		return nil
	}
	return errors.New(strings.Join(r.lines(), "\n"))
}

// The checks of secret fields never quote their values. This pattern matches a token, a key or a URL's password that
// was put in another field by mistake.
var secretLike = regexp.MustCompile(`[a-z0-9]{6}\.[a-z0-9]{16,}|[A-Z0-9]{6}\.[A-Z0-9]{16,}|` +
	`[a-fA-F0-9]{32,}|[A-Za-z0-9+/]{64,}|[^\s"/:@]*:[^\s"/]*@`)

func hideSecrets(text string) string { return secretLike.ReplaceAllString(text, "<hidden>") }

// shorten limits the length of a text. It hides secrets first, because a truncated secret would no longer match.
func shorten(text string) string {
	const limit = 80
	if runes := []rune(hideSecrets(text)); len(runes) > limit {
		return string(runes[:limit]) + "..."
	}
	return hideSecrets(text)
}

// quote prepares a file's text for a message.
func quote(text string) string { return strconv.Quote(shorten(text)) }

// printable escapes control characters and invisible characters.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
