package delta

import "math/bits"

// To be worth a step, another place in the old data must match more than nearGain bytes that the current one doesn't.
// A place that is not near must gain more, because a reader has to fetch it from the disk.
const (
	nearGain = 8
	farGain  = 64
	near     = 256 << 10
)

// match is a run of new data that resembles the old data at its own position plus shift.
type match struct{ start, end, shift int }

// matcher finds the matches of one run of new data.
type matcher struct {
	old, data []byte
	tables    []table
}

// each calls visit with the matches in order. They don't overlap, and may be empty. The first starts at 0, and
// literal is the unmatched data after each.
func (m matcher) each(shift int, visit func(found match, literal []byte)) {
	current, previous := match{shift: shift}, shift
	for at := 0; at < len(m.data); {
		if at += m.exact(at, current.shift); at == len(m.data) {
			break
		}
		next := m.longest(at, previous)
		if !m.beats(next, current.shift, previous) {
			at++
			continue
		}
		current.end, next.start = m.border(current, next)
		visit(current, m.data[current.end:next.start])
		current, previous, at = next, current.shift, next.end
	}
	current.end = m.reach(current.start, len(m.data), 1, current.shift)
	visit(current, m.data[current.end:])
}

// equal returns 1 if a byte of the new data is in the old data at that shift, and otherwise 0.
func (m matcher) equal(at, shift int) int {
	if from := at + shift; from >= 0 && from < len(m.old) && m.old[from] == m.data[at] {
		return 1
	}
	return 0
}

// exact returns how many bytes in a row are equal.
func (m matcher) exact(at, shift int) (n int) {
	if at+shift < 0 || at+shift >= len(m.old) {
		return 0
	}
	a, b := m.data[at:], m.old[at+shift:]
	limit := min(len(a), len(b))
	for ; n+8 <= limit; n += 8 {
		if diff := le.Uint64(a[n:]) ^ le.Uint64(b[n:]); diff != 0 {
			return n + bits.TrailingZeros64(diff)/8
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

// longest returns the longest exact match at a position that the tables, or the shift in guess, lead to.
func (m matcher) longest(at, guess int) match {
	best := match{at, at + m.exact(at, guess), guess}
	for probe := at; probe < min(at+stride, len(m.data)); probe++ {
		for _, t := range m.tables {
			if from, ok := t.find(m.data[probe:]); ok {
				if end := at + m.exact(at, from-probe); end > best.end {
					best = match{at, end, from - probe}
				}
			}
		}
	}
	return best
}

// beats reports whether an exact match is clearly better than going on with shift. previous is the shift before
// that one.
func (m matcher) beats(next match, shift, previous int) bool {
	gain, minGain := 0, farGain
	if max(next.shift-shift, shift-next.shift) <= near || next.shift == previous {
		minGain = nearGain
	}
	for at := next.start; at < next.end && gain <= minGain; at++ {
		gain += 1 - m.equal(at, shift)
	}
	return gain > minGain || gain > nearGain && m.goesOn(next, shift)
}

// goesOn reports whether a short match starts a long inexact one, as in code that is full of changed addresses.
func (m matcher) goesOn(next match, shift int) bool {
	const window = 256
	gain := 0
	for at := next.start; at < min(next.start+window, len(m.data)); at++ {
		gain += m.equal(at, next.shift) - m.equal(at, shift)
	}
	return gain > window*3/4
}

// reach walks from one position towards limit, in a direction of 1 or -1. It returns the position up to which the equal
// bytes outnumber the others the most.
func (m matcher) reach(from, limit, direction, shift int) int {
	best, score, bestScore := from, 0, 0
	for at := from; at != limit; at += direction {
		if score += 2*m.equal(min(at, at+direction), shift) - 1; score > bestScore {
			best, bestScore = at+direction, score
		}
	}
	return best
}

// border extends two matches towards each other, and returns where the first ends and the second starts.
func (m matcher) border(first, second match) (end, start int) {
	end = m.reach(first.start, second.start, 1, first.shift)
	start = m.reach(second.start, first.start, -1, second.shift)
	if end <= start {
		return end, start
	}
	best, score, bestScore := start, 0, 0
	for at := start; at < end; at++ {
		if score += m.equal(at, first.shift) - m.equal(at, second.shift); score > bestScore {
			best, bestScore = at+1, score
		}
	}
	return best, best
}
