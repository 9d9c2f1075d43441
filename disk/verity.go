package disk

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"monok8s.io/monok8s/image/manifest"
)

// hashTree returns dm-verity's tree over size bytes of r, top level first. The go-dmverity package has such a
// function, but it compiles only on Linux, and releases are built on other systems too.
func hashTree(r io.ReaderAt, size int64, salt []byte) (tree []byte, rootHash string, err error) {
	level := bufio.NewReaderSize(io.NewSectionReader(r, 0, size), mib)
	h, block := sha256.New(), make([]byte, blockSize)
	for {
		hashes := make([]byte, 0, roundUp(size/blockSize*sha256.Size, blockSize))
		for range size / blockSize {
			if _, err := io.ReadFull(level, block); err != nil {
				return nil, "", err
			}
			h.Reset()
			h.Write(salt)
			h.Write(block)
			hashes = h.Sum(hashes)
		}
		if size <= blockSize {
			return tree, hex.EncodeToString(hashes), nil
		}
		hashes = hashes[:cap(hashes)]
		tree, size = append(hashes, tree...), int64(len(hashes))
		level.Reset(bytes.NewReader(hashes))
	}
}

// verify hashes all of a slot's file system at once.
func verify(slot io.ReaderAt, v manifest.Verity) error {
	_, err := verifiedTree(slot, v)
	return err
}

// verifiedTree is verify, and returns the verity tree that the slot should have.
func verifiedTree(slot io.ReaderAt, v manifest.Verity) ([]byte, error) {
	salt, err := hex.DecodeString(v.Salt)
	if err != nil {
		return nil, fmt.Errorf("its verity salt: %w", err)
	}
	tree, rootHash, err := hashTree(slot, v.DataSize, salt)
	if err == nil && rootHash != v.RootHash {
		return nil, errors.New("it is damaged: its content doesn't match its verity root hash")
	}
	return tree, err
}
