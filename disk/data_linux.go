package disk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/command"
)

const prepareTimeout = 30 * time.Minute

// DataOptions describe the boot that prepares the data partition.
type DataOptions struct {
	// Quotas is true if the kernel has them.
	Quotas bool
	// MayFallBack is true if another release may have to mount the partition next.
	MayFallBack bool
}

// PrepareData makes the data partition ready to mount, and grows it to fill the disk. It formats the partition only
// if Install or OrderFormat marked it as new. It needs e2fsprogs, and returns the updated layout.
func (l Layout) PrepareData(ctx context.Context, options DataOptions) (Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	if l.Data.Device == "" {
		return l, fmt.Errorf("the kernel has no device for the data partition of %s", l.Path)
	}
	// A failure to grow, here or below, must not stop the boot: the node still works with less room.
	if err := l.growPartition(); err != nil {
		slog.Warn("could not grow the data partition", "cause", err)
	}
	if err := l.repairStateFAT(); err != nil { // GRUB passes a note if it can't write.
		slog.Warn("could not repair the bootstate partition", "cause", err)
	}
	quotas := options.Quotas && !options.MayFallBack
	if l.hasMark(newDataMarkOffset, newDataMark) {
		return l, l.formatData(ctx, quotas)
	}
	if err := checkData(ctx, l.Data.Device); err != nil {
		return l, err
	}
	if quotas {
		if err := l.addQuotas(ctx); err != nil { // The agent reports that the sizes of volumes are not enforced.
			slog.Warn("could not add quotas to the data partition", "cause", err)
		}
	}
	if err := growFileSystem(l.Data.Device); err != nil {
		slog.Warn("could not grow the data file system", "cause", err)
	}
	return l, nil
}

// growPartition extends the data partition to the end of the disk, and repairs a damaged copy of the table. On most
// boots it writes nothing.
func (l *Layout) growPartition() error {
	f, size, err := openSized(l.Path, os.O_RDWR)
	if err != nil {
		return err
	}
	defer f.Close()
	t, err := readTable(f, size)
	if err == nil {
		err = t.checkLayout()
	}
	if err != nil {
		return err
	}
	if t.header.Other >= size/sectorSize {
		return fmt.Errorf("%s is smaller than the image that was copied to it", l.Path)
	}
	t = t.grown(size)
	if err := t.write(f); err != nil {
		return err
	}
	data := t.layout(l.Path).Data
	if data.Size != l.Data.Size && sysFolder(f) != "" {
		if err := ChangePartition(f, unix.BLKPG_RESIZE_PARTITION, data); err != nil {
			return err
		}
	}
	l.Data.Size = data.Size
	return nil
}

// OrderFormat makes the next PrepareData erase the data partition.
func (l Layout) OrderFormat() error { return l.setMark(newDataMarkOffset, newDataMark) }

// formatData clears the mark after mke2fs has flushed and before anything is
// stored, so a power cut can only repeat the formatting of an empty partition.
func (l Layout) formatData(ctx context.Context, quotas bool) error {
	args := []string{"-q", "-F", "-t", "ext4", "-b", "4096", "-m", "1", "-L", "data"}
	if quotas {
		args = append(args, withQuotas...)
	}
	if _, err := command.Run(ctx, "mke2fs", append(args, l.Data.Device)...); err != nil {
		return fmt.Errorf("format the data partition %s: %w", l.Data.Device, err)
	}
	if err := errors.Join(l.setMark(quotaMarkOffset, ""), l.setMark(newDataMarkOffset, "")); err != nil {
		return fmt.Errorf("record that the data partition is formatted: %w", err)
	}
	return nil
}

func checkData(ctx context.Context, device string) error {
	if err := repair(ctx, device); err != nil {
		return fmt.Errorf("the data partition failed its check and was not formatted; repair it with \"e2fsck %s\": %w",
			device, err)
	}
	return nil
}

// repair fixes the errors in an ext4 file system that are safe to fix unattended.
func repair(ctx context.Context, device string, flags ...string) error {
	if err := repairSuperblock(device); err != nil {
		slog.Warn("could not check a file system's superblock", "device", device, "cause", err)
	}
	report, err := command.Run(ctx, "e2fsck", append(flags, "-p", device)...)
	if err == nil {
		return nil
	}
	// Exit statuses 1 to 3 mean that e2fsck repaired every error that it found.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 && exit.ExitCode() < 4 {
		slog.Warn("repaired a file system", "device", device, "report", string(report))
		return nil
	}
	return err
}

// growFileSystem mounts the file system to grow it: the kernel journals the
// change, whereas a power cut in resize2fs's offline work can destroy it.
func growFileSystem(device string) error {
	f, room, err := openSized(device, os.O_RDONLY)
	if err != nil {
		return err
	}
	size, err := ext4Size(f)
	f.Close()
	// ext4 leaves a small last block group unused, so a small gap never closes.
	const blockGroup = 128 * mib
	if err != nil || room-size < blockGroup {
		return err
	}
	dir, err := os.MkdirTemp("/run", "grow-data")
	if err != nil {
		return err
	}
	if err := unix.Mount(device, dir, "ext4", 0, ""); err != nil {
		return errors.Join(fmt.Errorf("mount %s: %w", device, err), os.Remove(dir))
	}
	return errors.Join(resizeMounted(dir, room), unix.Unmount(dir, 0), os.Remove(dir))
}

func resizeMounted(dir string, size int64) error {
	const ext4ResizeFS = 0x40086610
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	blocks := uint64(size / blockSize)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), ext4ResizeFS, uintptr(unsafe.Pointer(&blocks))); errno != 0 {
		return fmt.Errorf("resize to %d MiB: %w", size/mib, errno)
	}
	return nil
}
