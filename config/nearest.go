package config

import (
	"strings"
	"unicode"
)

// nearest returns the name most similar to text, and whether it is similar enough to be what was meant.
func nearest(text string, names []string) (best string, like bool) {
	typed := fold(shorten(text))
	lowest := -1
	for _, name := range names {
		known := fold(name)
		cost := distance(typed, known)
		// People leave words out, as in "gateway", or add some.
		if min(len(typed), len(known)) >= 3 && (strings.Contains(known, typed) || strings.Contains(typed, known)) {
			cost = min(cost, 2)
		}
		if lowest < 0 || cost < lowest {
			best, lowest, like = name, cost, cost <= max(2, len(known)/3)
		}
	}
	return best, like
}

// fold normalizes a name: it removes case, separators and the prefix of env keys.
func fold(name string) string {
	return strings.TrimPrefix(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name), "mks")
}

// distance returns the edit distance between a and b, in bytes.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
