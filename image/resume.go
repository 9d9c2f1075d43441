package image

import (
	"context"
	"crypto/sha256"
	"encoding"
	"encoding/hex"
	"slices"
	"time"
)

// checkpointEvery limits how much of a download a power cut can lose.
const checkpointEvery = time.Second

// Checkpoint records the progress of a download. It is only a hint: each chunk that it covers is hashed again in
// place, and fetched if it doesn't match.
type Checkpoint struct {
	// Head identifies the release file.
	Head string `json:"head"`
	// Chunks is how many of the first chunks were in place.
	Chunks int `json:"chunks"`
	// Sum is the state of the whole file's SHA-256 after those, if it was kept.
	Sum string `json:"sum,omitempty"`
}

func (h *head) fingerprint() string {
	return checksum(sha256.Sum256(slices.Concat(h.sealed.signed, h.sealed.signature))).String()
}

// resume uses the chunks that a checkpoint of this file says are in the destination.
func (l *localCopies) resume(o FlashOptions, src *source, h *head) {
	from := o.Resume
	if from.Head != h.fingerprint() || from.Chunks < 1 || from.Chunks > len(h.chunks) {
		return
	}
	dest, _, err := l.open(o.Dest)
	if err != nil {
		return // Then there is nothing to resume.
	}
	if !src.restoreSum(from.Sum, h.chunks[from.Chunks-1].frameEnd()) {
		return
	}
	// The first chunk lacks its first block until the very end.
	for number := 1; number < from.Chunks; number++ {
		l.places[number] = place{file: dest, offset: o.Offset + h.chunks[number].offset, inPlace: true}
	}
}

// saveSum returns the checksum's state, if it covers exactly the bytes before offset.
func (s *source) saveSum(offset int64) string {
	saver, ok := s.sum.(encoding.BinaryMarshaler)
	if !ok || s.summed != offset {
		return ""
	}
	state, _ := saver.MarshalBinary() // SHA-256's never fails.
	return hex.EncodeToString(state)
}

// restoreSum restores the checksum's state, and reports whether the bytes before offset can be skipped.
func (s *source) restoreSum(saved string, offset int64) bool {
	if s.sum == nil {
		return true
	}
	sum := sha256.New()
	state, err := hex.DecodeString(saved)
	if err != nil || sum.(encoding.BinaryUnmarshaler).UnmarshalBinary(state) != nil {
		return false
	}
	s.sum, s.summed = sum, offset
	return true
}

// checkpoints passes a download's progress to FlashOptions.Checkpoint.
type checkpoints struct {
	dest        *target
	save        func(Checkpoint) error
	summing     bool
	saved, last Checkpoint
	due         time.Time
}

// newCheckpoints returns nil if none are wanted.
func (f *flash) newCheckpoints(h *head) *checkpoints {
	if f.options.Checkpoint == nil || f.src.web == nil {
		return nil
	}
	start := Checkpoint{Head: h.fingerprint()}
	return &checkpoints{dest: f.dest, save: f.options.Checkpoint, summing: f.src.sum != nil, saved: start, last: start}
}

// reached records that p and all earlier pieces have been written.
func (c *checkpoints) reached(ctx context.Context, p *piece) error {
	// A chunk that was in place already is no progress of the download.
	if c == nil || p.reused && (p.inPlace || c.summing) || p.number == 0 || c.summing && p.sum == "" {
		return nil
	}
	c.last.Chunks, c.last.Sum = p.number+1, p.sum
	if time.Now().Before(c.due) {
		return nil
	}
	return c.flush(ctx)
}

func (c *checkpoints) flush(ctx context.Context) error {
	if c == nil || c.last == c.saved {
		return nil
	}
	if err := c.dest.out.flush(ctx); err != nil {
		return err
	}
	c.saved, c.due = c.last, time.Now().Add(checkpointEvery)
	return c.save(c.last)
}
