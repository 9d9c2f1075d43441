package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/durable"
)

const (
	// newDataMark must be present for the data partition to be formatted. It is in the bootstate partition, where an
	// interrupted mke2fs can't erase it.
	newDataMark       = "monok8s: the data partition is new\n"
	newDataMarkOffset = 2 * bootenv.CopyDistance
)

// InstallOptions say what to install, and where.
type InstallOptions struct {
	// Disk is a block device or an image file, which is made if missing.
	Disk string
	// Image is a release's file or URL, and Checksum that of the whole file.
	Image, Checksum string
	// Running, if set, takes the place of Image. The install copies the release that this node runs.
	Running *RunningSlot
	// InPlace says that an image file will be booted as it is. Any other image file is expected to be copied, so each
	// copy takes new GUIDs at its first boot, at the cost of one more reboot.
	InPlace bool
	// Size is for an image file. With 0 a new one gets 8 GiB, sparse, and an old one keeps its size.
	Size int64
	// Config goes on the boot partition.
	Config []File
	// Backup, if set, is stored on the disk for the first boot to restore.
	Backup *io.SectionReader
	// CheckRelease, if set, may refuse the release by its manifest.
	CheckRelease func(manifest.Manifest) error
	// CheckBoard, if set, is called with the release's board before the release is read. Its error stops the install.
	CheckBoard func(board.Board) error
	// Progress, if set, is called as the release is read.
	Progress func(image.Progress)
	// Confirm, if set, is called just before a disk that may hold data is overwritten. Its error stops the install.
	Confirm func(m manifest.Manifest, diskSize int64) error
}

// Install makes a disk that boots the release from slot A. It leaves the board's firmware as it is, and changes
// nothing until the whole release has been checked.
func Install(ctx context.Context, opts InstallOptions) (err error) {
	if image.SameFile(opts.Disk, opts.Image) {
		return fmt.Errorf("%s is the release itself, and can't also be the disk", opts.Disk)
	}
	t, err := openTarget(opts.Disk, opts.Size)
	if err != nil {
		return err
	}
	writing := false
	defer func() {
		switch err = errors.Join(err, t.Close()); {
		case err == nil:
		case t.created:
			err = errors.Join(ifInterrupted(ctx, err, opts.Disk+" was not made"), os.Remove(opts.Disk))
		case writing:
			err = fmt.Errorf("%w; %s is half written and won't boot, so install again", err, opts.Disk)
		default:
			err = ifInterrupted(ctx, err, "nothing was written to "+opts.Disk)
		}
	}()
	p, err := planInstall(ctx, opts, t.size)
	if err != nil {
		return err
	}
	if opts.CheckBoard != nil {
		if err := opts.CheckBoard(p.board); err != nil {
			return err
		}
	}
	slot, done, err := p.checkedSlot(ctx, opts, t)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, done()) }()
	loader, err := loaderFiles(p.manifest, slot)
	if err != nil {
		return err
	}
	if p.bootVolume, err = makeFAT(p.layout.Boot, append(loader, opts.Config...)); err != nil {
		return err
	}
	// A board that has its own loader boots only from one disk, so its image needs no mark.
	if !t.device && !opts.InPlace && p.manifest.BootFiles != nil {
		p.table.markAsImage()
	}
	if opts.Confirm != nil && !t.empty {
		if err := opts.Confirm(p.manifest, t.size); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	writing = true
	return p.write(ctx, t, slot, opts.Backup)
}

// ifInterrupted adds the state of the disk to an error, if the user has interrupted the install.
func ifInterrupted(ctx context.Context, err error, state string) error {
	if ctx.Err() == nil {
		return err
	}
	return fmt.Errorf("%w; %s", ctx.Err(), state)
}

// installPlan holds everything that goes on the disk, except the slot's bytes.
type installPlan struct {
	manifest   manifest.Manifest
	board      board.Board
	table      table
	layout     Layout
	bootVolume []byte
}

func planInstall(ctx context.Context, opts InstallOptions, diskSize int64) (*installPlan, error) {
	m, err := opts.peek(ctx)
	switch {
	case err != nil:
		return nil, err
	case m == nil || m.Verity == nil:
		return nil, errors.New(`the image is not a release that a node can boot; "ctl image build" makes one`)
	case m.Formats.Disk != Format || m.Formats.BootState != bootenv.Format && m.Formats.BootState != bootenv.GRUBFormat:
		return nil, fmt.Errorf("%s needs disk format %d and boot state format %d, and this ctl writes %d, and %d or %d; "+
			"use the release's own ctl",
			m.Version, m.Formats.Disk, m.Formats.BootState, Format, bootenv.Format, bootenv.GRUBFormat)
	}
	b, err := board.Get(m.Board)
	if err != nil {
		return nil, err
	}
	if m.Formats.BootState != bootenv.FormatOf(b) {
		return nil, fmt.Errorf("%s needs boot state format %d, and the board %s has %d",
			m.Version, m.Formats.BootState, b.Name, bootenv.FormatOf(b))
	}
	if m.Arch != b.Arch {
		return nil, fmt.Errorf("%s is built for %q, and the board %s is %s", m.Version, m.Arch, b.Name, b.Arch)
	}
	if need := minDiskSize(b.SlotMiB * mib); diskSize < need {
		return nil, fmt.Errorf("%s is too small: it has %d MiB, and %s needs at least %d MiB",
			opts.Disk, diskSize/mib, b.Name, need/mib)
	}
	if size := m.Verity.DataSize; size > b.SlotMiB*mib {
		return nil, fmt.Errorf("%s takes %d MiB, and a slot of %s holds %d", m.Version, size/mib, b.Name, b.SlotMiB)
	}
	if opts.Backup != nil && opts.Backup.Size() > b.SlotMiB*mib-blockSize {
		return nil, fmt.Errorf("the backup takes %d MiB, and must fit a slot of %d", opts.Backup.Size()/mib, b.SlotMiB)
	}
	if opts.CheckRelease != nil {
		if err := opts.CheckRelease(*m); err != nil {
			return nil, err
		}
	}
	p := &installPlan{manifest: *m, board: b, table: newTable(diskSize, b, randomGUID)}
	p.layout = p.table.layout(opts.Disk)
	_, err = makeFAT(p.layout.Boot, opts.Config) // A bad name is refused before the release is read.
	return p, err
}

// write writes the partition table last, so that an interrupted install leaves a disk that doesn't boot at all.
func (p *installPlan) write(ctx context.Context, t *target, slot io.ReaderAt, backup *io.SectionReader) error {
	if err := t.erase(); err != nil {
		return err
	}
	l, blank := p.layout, make([]byte, blockSize)
	pieces := []piece{
		{l.Boot.Offset, p.bootVolume},
		// Wipe what an earlier install left, so that it can't be mistaken for part of this one.
		{l.BootState.Offset + backupMarkOffset, blank},
		{l.SlotB.Offset, blank},
		{l.Data.Offset, blank},
		{l.BootState.Offset + newDataMarkOffset, []byte(newDataMark)},
	}
	for _, at := range l.State().CopyOffsets() {
		pieces = append(pieces, piece{l.BootState.Offset + at, blank})
	}
	for _, piece := range pieces {
		if _, err := t.WriteAt(piece.data, piece.at); err != nil {
			return err
		}
	}
	if err := copySlot(ctx, t.File, l.SlotA.Offset, slot); err != nil {
		return err
	}
	if err := p.writeBackup(ctx, t, backup); err != nil {
		return err
	}
	err := errors.Join(l.repairStateFAT(), l.State().ClearScript(), l.State().Write(bootenv.State{Committed: bootenv.A}))
	if err != nil {
		return err
	}
	if err := p.table.write(t.File); err != nil {
		return err
	}
	if t.device {
		rereadTable(t.File)
		return nil
	}
	return durable.Sync(filepath.Dir(t.Name()))
}

// copySlot writes slot at offset, and then reads it back from the device to compare.
func copySlot(ctx context.Context, disk *os.File, offset int64, slot io.ReaderAt) error {
	want, got := make([]byte, mib), make([]byte, mib)
	each := func(do func(part []byte, at int64) error) error {
		for at := int64(0); ctx.Err() == nil; at += mib {
			n, err := slot.ReadAt(want, at)
			if n == 0 && errors.Is(err, io.EOF) {
				return nil
			} else if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			if err := do(want[:n], offset+at); err != nil {
				return err
			}
		}
		return ctx.Err()
	}
	err := each(func(part []byte, at int64) error {
		_, err := disk.WriteAt(part, at)
		return err
	})
	if err != nil {
		return err
	}
	if err := errors.Join(disk.Sync(), dropCache(disk)); err != nil {
		return err
	}
	return each(func(part []byte, at int64) error {
		_, err := disk.ReadAt(got[:len(part)], at)
		if err == nil && !bytes.Equal(got[:len(part)], part) {
			return fmt.Errorf("reading it back gave different bytes than were written, near %d MiB; it may be worn out", at/mib)
		}
		return err
	})
}
