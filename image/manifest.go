// Package image owns the release file: what it says about itself, how it is
// packed, signed and patched, and how it gets from a file or a URL onto a slot.
// docs/reference/release-file.md gives the format byte by byte.
package image

import (
	"encoding/json"
	"fmt"
	"io"

	"monok8s.io/monok8s/image/manifest"
)

// Format is the version of the release file and of the sealed manifest.
const Format = 1

// blockSize is the alignment of chunks, and the size of the first block of a slot, which is written last.
const blockSize = 4096

// SealManifest returns m as a slot stores it: self-delimiting, checksummed,
// and padded to a multiple of 4096 bytes. With a nil key it is unsigned.
func SealManifest(m manifest.Manifest, key *PrivateKey) ([]byte, error) {
	body, err := encodeManifest(m)
	if err != nil {
		return nil, err
	}
	sealed, err := manifestEnvelope.seal(body, key)
	if err != nil {
		return nil, err
	}
	return append(sealed, make([]byte, roundUp(int64(len(sealed)))-int64(len(sealed)))...), nil
}

// OpenManifest reads what SealManifest wrote, and ignores whatever follows. It checks no signature, because a slot was
// verified when it was flashed.
func OpenManifest(r io.Reader) (manifest.Manifest, error) {
	sealed, err := manifestEnvelope.open(r)
	if err != nil {
		return manifest.Manifest{}, err
	}
	return decodeManifest(sealed.body)
}

func encodeManifest(m manifest.Manifest) ([]byte, error) {
	if err := m.CheckText(); err != nil {
		return nil, err
	}
	return json.Marshal(m)
}

func decodeManifest(data []byte) (manifest.Manifest, error) {
	var m manifest.Manifest
	if err := json.Unmarshal(data, &m); err != nil {
		return manifest.Manifest{}, fmt.Errorf("the manifest can't be read: %w", err)
	}
	if err := m.CheckText(); err != nil {
		return manifest.Manifest{}, err
	}
	return m, nil
}

// roundUp returns the first multiple of blockSize that is at least n.
func roundUp(n int64) int64 { return (n + blockSize - 1) / blockSize * blockSize }
