package disk

import (
	"bytes"
	"context"
	"fmt"
	"io"
)

// An install stores a backup in slot B, which is empty until the first upgrade. The backup starts after the slot's
// blank first block. A mark in the bootstate partition records its size.
const (
	backupMark       = "monok8s: slot B holds a backup of %d bytes\n"
	backupMarkOffset = newDataMarkOffset + blockSize
)

func (p *installPlan) writeBackup(ctx context.Context, t *target, backup *io.SectionReader) error {
	if backup == nil {
		return nil
	}
	if err := copySlot(ctx, t.File, p.layout.SlotB.Offset+blockSize, backup); err != nil {
		return err
	}
	_, err := t.WriteAt(fmt.Appendf(nil, backupMark, backup.Size()), p.layout.BootState.Offset+backupMarkOffset)
	return err
}

// BackupSize returns the size of the backup that the install left, or 0.
func (l Layout) BackupSize() (size int64) {
	mark := make([]byte, sectorSize)
	err := l.readAt(l.BootState, backupMarkOffset, mark)
	_, unmarked := fmt.Fscanf(bytes.NewReader(mark), backupMark, &size)
	if err != nil || unmarked != nil || size < 0 || size > l.SlotB.Size-blockSize {
		return 0
	}
	return size
}

// TakeBackup passes the backup that the install left, if any, to save. Once save has succeeded, it wipes the backup,
// which holds the cluster's keys.
func (l Layout) TakeBackup(save func(io.Reader) error) error {
	size := l.BackupSize()
	if size == 0 {
		return nil
	}
	zeros := make([]byte, mib)
	// The first sector is wiped first, so that a call after a power cut goes on wiping. No backup starts with zeros.
	err := l.view(l.SlotB, func(r *io.SectionReader) error {
		start := make([]byte, 4)
		if _, err := r.ReadAt(start, blockSize); err != nil || bytes.HasPrefix(zeros, start) {
			return err
		}
		return save(io.NewSectionReader(r, blockSize, size))
	})
	if err == nil {
		err = l.write(l.SlotB, blockSize, zeros[:sectorSize])
	}
	for at := int64(0); at < size && err == nil; at += mib {
		err = l.write(l.SlotB, blockSize+at, zeros[:min(mib, size-at)])
	}
	if err != nil {
		return err
	}
	return l.write(l.BootState, backupMarkOffset, zeros[:sectorSize])
}
