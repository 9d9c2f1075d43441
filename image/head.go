package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	zstdMagic = 0xFD2FB528
	// headMagic is one of the sixteen that zstd reserves for skippable frames.
	headMagic = 0x184D2A5B
	// frameHeaderSize is a skippable frame's magic and length.
	frameHeaderSize = 8
	// sniffSize is enough to tell a release from zstd and from a web page.
	sniffSize = 64
)

// head is the start of a release file: intact, but not yet trusted.
type head struct {
	index
	sealed sealed
}

// indexChecksum excludes the signature, which says nothing about the content.
func (h *head) indexChecksum() checksum { return sha256.Sum256(h.sealed.signed) }

// frame returns the bytes that the head was read from.
func (h *head) frame() []byte { return headFrame(h.sealed.whole) }

// headFrame puts a sealed index in a skippable frame.
func headFrame(sealed []byte) []byte { return appendField(le.AppendUint32(nil, headMagic), sealed) }

// IsRelease reports whether r starts as a release file does. It verifies nothing.
func IsRelease(r io.Reader) bool {
	var magic [4]byte
	_, err := io.ReadFull(r, magic[:])
	return err == nil && le.Uint32(magic[:]) == headMagic
}

func encodeHead(x index, key *PrivateKey) ([]byte, error) {
	body, err := x.encode()
	if err != nil {
		return nil, err
	}
	sealed, err := indexEnvelope.seal(body, key)
	if err != nil {
		return nil, err
	}
	return headFrame(sealed), nil
}

// readHead returns a release's head. For plain zstd it returns nil, and the bytes that it has read to find that out.
func readHead(ctx context.Context, src *source) (*head, []byte, error) {
	r := src.reader(ctx, 0, sniffSize)
	start, err := io.ReadAll(io.LimitReader(r, sniffSize))
	if err != nil {
		return nil, nil, err
	}
	indexed, err := sniff(start)
	if err != nil && src.web != nil && strings.HasPrefix(http.DetectContentType(start), "text/") {
		err = unserved{err} // A captive portal answers like this.
	}
	if !indexed {
		return nil, start, src.contentError(err)
	}
	size := frameHeaderSize + int64(le.Uint32(start[4:]))
	r.until = size
	h, err := decodeHead(io.MultiReader(bytes.NewReader(start), r), size)
	if err == nil && src.unpacked {
		h.placeUnpacked()
	}
	if err == nil && src.size >= 0 {
		err = checkLength(src.size, h.fileSize())
	}
	if err != nil {
		return nil, nil, r.explain(err)
	}
	return h, nil, nil
}

func decodeHead(r io.Reader, size int64) (*head, error) {
	if _, err := io.CopyN(io.Discard, r, frameHeaderSize); err != nil {
		return nil, err
	}
	sealed, err := indexEnvelope.open(r)
	if err != nil {
		return nil, err
	}
	if frameHeaderSize+int64(len(sealed.whole)) != size {
		return nil, errors.New("the index is damaged: its frame has the wrong length")
	}
	x, err := decodeIndex(sealed.body, size)
	return &head{x, sealed}, err
}

// sniff distinguishes a release from plain zstd. For any other file, its error says what the file looks like.
func sniff(start []byte) (indexed bool, err error) {
	if len(start) == 0 {
		return false, errors.New("not a release: the file is empty")
	}
	var magic uint32
	if len(start) >= 4 {
		magic = le.Uint32(start)
	}
	marked := len(start) > frameHeaderSize && bytes.HasPrefix(start[frameHeaderSize:], []byte(indexEnvelope.magic))
	switch {
	case magic == headMagic && len(start) < sniffSize:
		return false, fmt.Errorf("the index is %w", errCutOff)
	case magic == headMagic:
		return true, nil
	case marked:
		return false, errors.New("the index is damaged: its frame has the wrong magic number")
	case magic == zstdMagic || magic>>4 == headMagic>>4:
		return false, nil
	}
	kind, _, _ := strings.Cut(http.DetectContentType(start), ";")
	switch kind {
	case "text/html":
		return false, errors.New("not a release but an HTML page; " +
			"give the address of the .img.zst file itself, with no login in the way")
	case "text/plain", "text/xml":
		return false, errors.New("not a release but text; give the .img.zst file itself")
	case "application/x-gzip":
		return false, errors.New("not a release but gzip data; a release is an .img.zst file")
	}
	return false, errors.New("not a release: it isn't zstd data; 'ctl image pack' makes a release of a raw image")
}

func checkLength(got, want int64) error {
	switch {
	case got < want:
		return fmt.Errorf("the file is %w: it has %d of its %d bytes; copy or upload it again", errCutOff, got, want)
	case got > want:
		return fmt.Errorf("the file is damaged: it goes on past the %d bytes that its index describes", want)
	}
	return nil
}
