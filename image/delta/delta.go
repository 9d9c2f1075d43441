// Package delta describes new data as edited copies of old data, and rebuilds it from that description.
//
// When code moves within a program, the addresses in it change by a few distinct amounts. So a copy may be inexact, as
// in bsdiff, and carries the amounts to add. docs/reference/release-file.md gives the encoding.
package delta

import "encoding/binary"

// Segment is a part of a delta that can be decoded without the others.
type Segment struct {
	// Size is how much data it describes, and Packed how many bytes it takes.
	Size, Packed uint32
}

// A segment has one zstd frame for each of these columns, because like values compress better together.
const (
	steps = iota
	gaps
	amounts
	literals
	columns
)

// The format's limits. They bound a reader's memory, whatever a delta claims.
const (
	// maxStep limits both the copy and the literal of one step.
	maxStep = 256 << 10
	// maxColumn limits a column, and maxPacked a whole segment.
	maxColumn = 2 << 20
	maxPacked = 4 << 20
)

// wordSize is the size of the number that one edit changes.
const wordSize = 4

var le = binary.LittleEndian

// word returns the number at the start of data. Bytes past its end count as zero.
func word(data []byte) uint32 {
	var padded [wordSize]byte
	copy(padded[:], data)
	return le.Uint32(padded[:])
}
