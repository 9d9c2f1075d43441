package disk

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
)

// SealSlot turns the ext4 file at path into a slot, by appending its verity tree and then m. It returns m as stored:
// with Verity set, and with this package's formats where m has none. The same inputs give the same bytes.
func SealSlot(path string, m manifest.Manifest, key *image.PrivateKey) (manifest.Manifest, error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return manifest.Manifest{}, err
	}
	defer f.Close()
	if err := seal(f, &m, key); err != nil {
		return manifest.Manifest{}, fmt.Errorf("seal %s: %w", path, err)
	}
	return m, f.Close()
}

func seal(f *os.File, m *manifest.Manifest, key *image.PrivateKey) error {
	size, err := ext4Size(f)
	if err != nil {
		return err
	}
	// A reader gets the manifest's offset from the size in the superblock, so the file must have that size.
	size = roundUp(size, blockSize)
	if err := f.Truncate(size); err != nil {
		return err
	}
	// A salt that never changes lets releases share the unchanged parts of their trees.
	salt := sha256.Sum256([]byte("monok8s"))
	tree, rootHash, err := hashTree(f, size, salt[:])
	if err != nil {
		return err
	}
	m.Verity = &manifest.Verity{RootHash: rootHash, Salt: hex.EncodeToString(salt[:]), DataSize: size}
	m.Formats.Disk = cmp.Or(m.Formats.Disk, Format)
	m.Formats.BootState = cmp.Or(m.Formats.BootState, bootenv.Format)
	sealed, err := image.SealManifest(*m, key)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(append(tree, sealed...), size)
	return err
}

// Manifest describes the release in a slot. It fails if the slot is empty or
// half written. It checks neither the slot's content nor a signature.
func (l Layout) Manifest(slot bootenv.Slot) (m manifest.Manifest, err error) {
	if slot.Other() == bootenv.NoSlot {
		return manifest.Manifest{}, fmt.Errorf("there is no slot %q", slot)
	}
	err = l.view(l.Slot(slot), func(r *io.SectionReader) error {
		m, err = readManifest(r)
		return err
	})
	if err != nil {
		return manifest.Manifest{}, fmt.Errorf("slot %s: %w", slot, err)
	}
	return m, nil
}

// Content returns where a slot's file system and verity tree lie. It fails as Manifest does.
func (l Layout) Content(slot bootenv.Slot) (image.Extent, error) {
	m, err := l.Manifest(slot)
	if err != nil {
		return image.Extent{}, err
	}
	path, offset := l.Extent(l.Slot(slot))
	return image.Extent{Path: path, Offset: offset, Size: m.Verity.DataSize + image.TreeSize(m.Verity.DataSize)}, nil
}

func readManifest(slot *io.SectionReader) (manifest.Manifest, error) {
	size, err := ext4Size(slot)
	if errors.Is(err, errNoExt4) {
		return manifest.Manifest{}, fmt.Errorf("it is empty or half written: %w", err)
	} else if err != nil {
		return manifest.Manifest{}, err
	}
	size = roundUp(size, blockSize)
	at := size + image.TreeSize(size)
	if at >= slot.Size() {
		return manifest.Manifest{}, errors.New("its file system leaves no room for a manifest")
	}
	m, err := image.OpenManifest(io.NewSectionReader(slot, at, slot.Size()-at))
	if err == nil && (m.Verity == nil || m.Verity.DataSize != size) {
		err = errors.New("its manifest describes another file system")
	}
	return m, err
}

var errNoExt4 = errors.New("no ext4 superblock")

// ext4Size returns the size that a file system's superblock claims.
func ext4Size(r io.ReaderAt) (int64, error) {
	const magic, feature64Bit = 0xef53, 0x80
	super := make([]byte, 1024)
	if _, err := r.ReadAt(super, 1024); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	blocks, shift := uint64(le.Uint32(super[0x4:])), le.Uint32(super[0x18:])
	if le.Uint32(super[0x60:])&feature64Bit != 0 {
		blocks |= uint64(le.Uint32(super[0x150:])) << 32
	}
	if le.Uint16(super[0x38:]) != magic || shift > 6 || blocks == 0 || blocks > 1<<44 {
		return 0, errNoExt4
	}
	return int64(blocks) << (10 + shift), nil
}
