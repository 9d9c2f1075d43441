package image

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// ErrUnverifiable is Flash's error for a URL that has neither a checksum nor trusted keys.
var ErrUnverifiable = errors.New("a release from a URL needs a checksum, or a signature by a trusted key")

type checksum [sha256.Size]byte

func (c checksum) String() string { return "sha256:" + hex.EncodeToString(c[:]) }

// parseChecksum returns nil for an empty text.
func parseChecksum(text string) (*checksum, error) {
	if text == "" {
		return nil, nil
	}
	sum, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "sha256:"))
	if err != nil || len(sum) != sha256.Size {
		return nil, fmt.Errorf("%.80q is not a checksum; write sha256: and the 64 digits that sha256sum prints", text)
	}
	return (*checksum)(sum), nil
}

// ValidateChecksum returns an error if Flash would refuse text as a checksum. An empty text is valid, and means no
// checksum.
func ValidateChecksum(text string) error {
	_, err := parseChecksum(text)
	return err
}

// CanonicalChecksum returns a checksum as `ctl image inspect` prints it, or "" if text is not one.
func CanonicalChecksum(text string) string {
	sum, _ := parseChecksum(text)
	if sum == nil {
		return ""
	}
	return sum.String()
}

// requirements are the checks that a release must pass. At most one of the checksums is set.
type requirements struct {
	file, index *checksum
	trusted     []PublicKey
}

func newRequirements(o FlashOptions) (requirements, error) {
	file, fileErr := parseChecksum(o.Checksum)
	index, indexErr := parseChecksum(o.IndexChecksum)
	if err := errors.Join(fileErr, indexErr); err != nil {
		return requirements{}, err
	}
	if index != nil {
		// It pins the same content, and doesn't need the whole file.
		file = nil
	}
	return requirements{file, index, o.Trusted}, nil
}

// checkHead runs the checks that are possible before the chunks are read. A nil h is plain zstd.
func (d requirements) checkHead(h *head, remote bool) error {
	switch {
	case remote && d.file == nil && d.index == nil && len(d.trusted) == 0:
		return ErrUnverifiable
	case h == nil && len(d.trusted) > 0:
		return fmt.Errorf("the file is plain zstd, so it is not signed, and needs a signature by a trusted key (%s)",
			keyIDs(d.trusted))
	case h == nil && d.index != nil:
		return errors.New("the file is plain zstd, with no index to match the index checksum; " +
			"give only the whole file's checksum")
	case h == nil:
		return nil
	}
	if err := h.sealed.checkSigner(d.trusted); err != nil {
		return err
	}
	if got := h.indexChecksum(); d.index != nil && got != *d.index {
		return fmt.Errorf("wrong index checksum: the release has %s, not the expected %s", got, d.index)
	}
	return nil
}

func (d requirements) checkFile(got checksum) error {
	if d.file != nil && got != *d.file {
		return fmt.Errorf("wrong checksum: the file has %s, not the expected %s", got, d.file)
	}
	return nil
}
