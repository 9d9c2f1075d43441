package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// value is a piece of text as a file gave it. Only an entry of a map has a key.
type value struct {
	at        place
	key, text string
}

// begin resets a field before it is set. A later file replaces a whole list or map, and an empty value restores the
// default.
func (l *loader) begin(f field, at place) {
	l.origins[f.path] = at
	switch {
	case f.text != nil:
		*f.text = ""
	case f.flag != nil:
		*f.flag = false
	case f.optional != nil:
		*f.optional = nil
	case f.number != nil:
		*f.number = 0
	case f.list != nil:
		*f.list = nil
	case f.pairs != nil:
		*f.pairs = nil
	}
}

// accept records err against the field, and reports whether err is nil.
func (l *loader) accept(f field, at place, err error) bool {
	if err != nil {
		l.faulty[f.path] = true
		l.problems.add(at, err)
	}
	return err == nil
}

func (l *loader) setScalar(f field, v value) {
	if v.text == "" {
		return
	}
	switch {
	case f.secret && v.text == Kept:
		l.accept(f, v.at, l.copySecret(f))
	case f.text != nil:
		if l.accept(f, v.at, f.check(v.text)) {
			*f.text = v.text
		}
	case f.number != nil:
		if number, err := parseNumber(v.text, f.min, f.max); l.accept(f, v.at, err) {
			*f.number = number
		}
	default:
		l.setFlag(f, v)
	}
}

func (l *loader) setFlag(f field, v value) {
	on, err := parseBool(v.text)
	switch {
	case !l.accept(f, v.at, err):
	case f.flag != nil:
		*f.flag = on
	default:
		*f.optional = &on
	}
}

func (l *loader) setList(f field, items []value) {
	if f.maxItems > 0 && len(items) > f.maxItems {
		l.accept(f, items[f.maxItems].at,
			fmt.Errorf("has %d items, and only %d would be used; remove the rest", len(items), f.maxItems))
	}
	for _, v := range items {
		if l.accept(f, v.at, f.check(v.text)) {
			*f.list = append(*f.list, v.text)
		}
	}
}

// maxPairsSize is the API server's limit on an object's annotations, less room
// for those that Kubernetes adds to a Node.
const maxPairsSize = 240 << 10

// setPairs sets a map to pairs, with the entries added.
func (l *loader) setPairs(f field, pairs map[string]string, entries []value) {
	seen := map[string]bool{}
	for _, v := range entries {
		if seen[v.key] {
			l.accept(f, v.at, fmt.Errorf("%s is repeated; keep one", quote(v.key)))
		} else {
			l.accept(f, v.at, f.checkPair(v.key, v.text))
		}
		pairs[v.key], seen[v.key] = v.text, true
	}
	if len(pairs) == 0 {
		return
	}
	size := 0
	for key, text := range pairs {
		size += len(key) + len(text)
	}
	if size > maxPairsSize {
		l.accept(f, l.origins[f.path], fmt.Errorf("is larger than the %d KiB that a Node has room for", maxPairsSize>>10))
	}
	*f.pairs = pairs
}

// parseNumber refuses a leading zero, because YAML would read the number as octal.
func parseNumber(text string, least, most int32) (int32, error) {
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || strconv.FormatInt(number, 10) != text || int32(number) < least || int32(number) > most {
		return 0, fmt.Errorf("%s must be a number from %d to %d, in plain digits with no leading zero",
			quote(text), least, most)
	}
	return int32(number), nil
}

func parseBool(text string) (bool, error) {
	switch word := strings.ToLower(text); {
	case slices.Contains([]string{"true", "yes", "on", "1"}, word):
		return true, nil
	case slices.Contains([]string{"false", "no", "off", "0"}, word):
		return false, nil
	}
	return false, fmt.Errorf("%s is neither true nor false; write true, false, yes, no, 1 or 0", quote(text))
}

// checkUnquoted refuses a word processor's curly quotes, which would otherwise become part of the value.
func checkUnquoted(text string) error {
	if strings.IndexAny(text, "“”‘’„") == 0 {
		return errors.New(`starts with a curly quote; use straight ones: " or '`)
	}
	return nil
}
