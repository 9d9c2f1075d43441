package disk

import (
	"hash/crc32"
	"log/slog"
	"os"
)

// repairSuperblock repairs an ext4 superblock whose write was torn by a power cut. The superblock spans two sectors
// with one checksum, and `e2fsck -p` gives up if the checksum is wrong. The cause may also be corruption, so the file
// system is marked for a full check.
func repairSuperblock(device string) error {
	const (
		offset, size                       = 1024, 1024
		magicAt, stateAt, featureAt, sumAt = 0x38, 0x3a, 0x64, size - 4
		magic, clean, checksums            = 0xef53, 0x1, 0x400
	)
	f, err := os.OpenFile(device, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	super := make([]byte, size)
	if _, err := f.ReadAt(super, offset); err != nil {
		return err
	}
	sum := func() uint32 { return ^crc32.Checksum(super[:sumAt], crc32.MakeTable(crc32.Castagnoli)) }
	hasChecksum := le.Uint16(super[magicAt:]) == magic && le.Uint32(super[featureAt:])&checksums != 0
	if !hasChecksum || le.Uint32(super[sumAt:]) == sum() {
		return nil
	}
	slog.Warn("a file system's superblock is torn; repairing it")
	super[stateAt] &^= clean
	le.PutUint32(super[sumAt:], sum())
	if _, err := f.WriteAt(super, offset); err != nil {
		return err
	}
	return f.Sync()
}
