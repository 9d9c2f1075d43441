package image

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// envelope is the wrapping that a slot's manifest, a release's index and a patch's plan share:
//
//	magic | format | length | body | length | signature | SHA-256 of all before
//
// The signature covers the magic, so one kind can't pass for the other.
type envelope struct {
	name, magic string
	maxBody     uint32
}

var (
	manifestEnvelope = envelope{"manifest", "MKS-SLOT", 1 << 20}
	indexEnvelope    = envelope{"index", "MKS-INDX", 32 << 20}
	patchEnvelope    = envelope{"patch", "MKS-PTCH", maxPlan}
)

const (
	magicSize    = 8
	maxSignature = 4096
)

var le = binary.LittleEndian

var errCutOff = errors.New("cut off")

// sealed is an opened envelope whose checksum matched.
type sealed struct {
	name string
	// signed runs from the magic to the end of the body.
	whole, signed, body, signature []byte
}

func (e envelope) seal(body []byte, key *PrivateKey) ([]byte, error) {
	if len(body) > int(e.maxBody) {
		return nil, fmt.Errorf("the %s would take %d bytes, and the format allows %d", e.name, len(body), e.maxBody)
	}
	out := appendField(le.AppendUint32([]byte(e.magic), Format), body)
	var signature []byte
	if key != nil {
		signature = key.sign(out, "monok8s "+e.name)
	}
	out = appendField(out, signature)
	sum := sha256.Sum256(out)
	return append(out, sum[:]...), nil
}

func appendField(out, field []byte) []byte {
	return append(le.AppendUint32(out, uint32(len(field))), field...)
}

// open reads exactly one envelope from r.
func (e envelope) open(r io.Reader) (sealed, error) {
	// Grow the buffer with the bytes that arrive, and not by what a length field claims.
	var seen bytes.Buffer
	take := func(n uint32) ([]byte, error) {
		_, err := io.CopyN(&seen, r, int64(n))
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a dropped connection.
			err = fmt.Errorf("the %s is %w", e.name, errCutOff)
		}
		if err != nil {
			return nil, err
		}
		return seen.Bytes()[seen.Len()-int(n):], nil
	}
	takeField := func(limit uint32) ([]byte, error) {
		length, err := take(4)
		if err != nil {
			return nil, err
		}
		if n := le.Uint32(length); n > limit {
			return nil, fmt.Errorf("the %s is damaged: it claims %d bytes where the format allows %d", e.name, n, limit)
		}
		return take(le.Uint32(length))
	}

	start, err := take(magicSize + 4)
	if err != nil {
		return sealed{}, err
	}
	if string(start[:magicSize]) != e.magic {
		return sealed{}, fmt.Errorf("the %s is missing or damaged", e.name)
	}
	if format := le.Uint32(start[magicSize:]); format != Format {
		return sealed{}, fmt.Errorf("the %s has format %d, and this ctl reads format %d; "+
			"go through an earlier release, or use a newer ctl",
			e.name, format, Format)
	}
	s := sealed{name: e.name}
	if s.body, err = takeField(e.maxBody); err != nil {
		return sealed{}, err
	}
	s.signed = slices.Clip(seen.Bytes())
	if s.signature, err = takeField(maxSignature); err != nil {
		return sealed{}, err
	}
	want := sha256.Sum256(seen.Bytes())
	got, err := take(sha256.Size)
	if err != nil {
		return sealed{}, err
	}
	if !bytes.Equal(got, want[:]) {
		return sealed{}, fmt.Errorf("the %s is damaged: it doesn't match its own hash", e.name)
	}
	s.whole = seen.Bytes()
	return s, nil
}
