package image

import (
	"context"
	"crypto/sha256"
	"encoding"
	"encoding/hex"
	"slices"
	"time"
)

// checkpointEvery bounds what a power cut costs of a download.
const checkpointEvery = time.Second

// Checkpoint is how far a download had come. It is only a hint: each chunk that
// it speaks of is hashed again where it lies, and fetched if it isn't there.
type Checkpoint struct {
	// Head tells the file from any other.
	Head string `json:"head"`
	// Chunks is how many of the first chunks were in place.
	Chunks int `json:"chunks"`
	// Sum is the state of the whole file's SHA-256 after those, if it was kept.
	Sum string `json:"sum,omitempty"`
}

func (h *head) fingerprint() string {
	return checksum(sha256.Sum256(slices.Concat(h.sealed.signed, h.sealed.signature))).String()
}

// resume looks in dest for the chunks of a checkpoint that is of this file.
func (l *localCopies) resume(o FlashOptions, src *source, h *head) {
	from := o.Resume
	if from.Head != h.fingerprint() || from.Chunks < 1 || from.Chunks > len(h.chunks) {
		return
	}
	dest, _, err := l.open(o.Dest)
	if err != nil {
		return // Then it holds nothing.
	}
	if !src.restoreSum(from.Sum, h.chunks[from.Chunks-1].frameEnd()) {
		return
	}
	// The first chunk lacks its first block until the very end.
	for number := 1; number < from.Chunks; number++ {
		l.places[number] = place{file: dest, offset: o.Offset + h.chunks[number].offset, settled: true}
	}
}

// saveSum returns the checksum's state if it stands exactly at offset.
func (s *source) saveSum(offset int64) string {
	saver, ok := s.sum.(encoding.BinaryMarshaler)
	if !ok || s.summed != offset {
		return ""
	}
	state, _ := saver.MarshalBinary() // SHA-256's never fails.
	return hex.EncodeToString(state)
}

// restoreSum reports whether the bytes before offset need no reading.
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

// reached notes that p and all before it have been put.
func (c *checkpoints) reached(ctx context.Context, p *piece) error {
	// What was in place already takes the download no further.
	if c == nil || p.reused && (p.settled || c.summing) || p.number == 0 || c.summing && p.sum == "" {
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
