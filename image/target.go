package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/text"
)

// target is the destination of an image. From the first put until commit, its first block is zero, so that a partial
// image never boots.
type target struct {
	path         string
	offset, room int64
	// whole is set for a regular file that is to hold the image and nothing else.
	whole bool

	// out has no file until the first put, for a path that doesn't exist yet.
	out diskWriter
	// first is the image's first block, which commit writes.
	first   []byte
	spans   []span
	written int64
}

func holdsBlocks(info fs.FileInfo) bool {
	return info.Mode().IsRegular() || info.Mode().Type() == fs.ModeDevice
}

// NamesDevice reports whether path is in a folder for devices. A mistyped device must not become a regular file in
// memory, to which the flash would seem to succeed.
func NamesDevice(path string) bool {
	folder, _ := filepath.Abs(filepath.Dir(path))
	return folder == "/dev" || folder == "/dev/mapper" || filepath.Dir(folder) == "/dev/disk"
}

// openTarget opens the destination, and doesn't change it.
func openTarget(o FlashOptions, pace *pacer) (*target, error) {
	t := &target{
		path: o.Dest, offset: o.Offset, room: maxImageSize, whole: o.Offset == 0 && o.Room == 0, out: diskWriter{pace: pace},
	}
	if o.Room > 0 {
		t.room = min(t.room, o.Room)
	}
	info, err := os.Stat(t.path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && NamesDevice(t.path):
		return nil, retry.Permanent(fmt.Errorf("there is no device %s", t.path))
	case errors.Is(err, fs.ErrNotExist):
		return t, nil
	case err != nil:
		return nil, retry.Permanent(err)
	case !holdsBlocks(info):
		return nil, retry.Permanent(fmt.Errorf("%s is neither a file nor a block device", t.path))
	case SameFile(o.Source, t.path):
		return nil, retry.Permanent(errors.New("the release can't be flashed over itself"))
	}
	device := !info.Mode().IsRegular()
	flags := os.O_WRONLY
	// With an offset, the rest of the device may legitimately be in use.
	if device && t.offset == 0 {
		flags |= unlessMounted
	}
	t.out.file, err = os.OpenFile(t.path, flags, 0)
	if errors.Is(err, syscall.EBUSY) {
		return nil, fmt.Errorf("%s is in use; unmount it first: %w", t.path, syscall.EBUSY)
	}
	if err != nil || !device {
		return t, retry.Permanent(err)
	}
	t.whole = false
	size, err := deviceSize(t.out.file)
	if err != nil {
		t.close()
		return nil, err
	}
	t.room = min(t.room, max(size-t.offset, 0))
	return t, nil
}

func (t *target) close() {
	if t.out.file != nil {
		t.out.file.Close()
	}
}

func (t *target) checkRoom(size int64) error {
	if size > t.room {
		return retry.Permanent(fmt.Errorf("the release doesn't fit: "+
			"it needs at least %s (%d bytes), and %s has room for %s (%d bytes)",
			text.Bytes(size), size, t.path, text.Bytes(t.room), t.room))
	}
	return nil
}

// put writes the image's next span, unless it is in place already.
func (t *target) put(ctx context.Context, s span, data []byte, inPlace bool) error {
	if err := t.checkRoom(s.end()); err != nil {
		return err
	}
	t.spans = append(t.spans, s)
	offset := s.offset
	if offset == 0 {
		t.first = slices.Clone(data[:min(len(data), blockSize)])
		if err := t.begin(ctx); err != nil {
			return err
		}
		offset, data = int64(len(t.first)), data[len(t.first):]
	}
	if inPlace {
		return t.out.drain(ctx) // A later chunk may be copied from the batch's place on the disk.
	}
	t.written += int64(len(data))
	return t.out.write(ctx, data, t.offset+offset)
}

func (t *target) begin(ctx context.Context) (err error) {
	if t.out.file == nil {
		if t.out.file, err = os.OpenFile(t.path, os.O_WRONLY|os.O_CREATE, 0o644); err != nil {
			return retry.Permanent(err)
		}
		if err := durable.Sync(filepath.Dir(t.path)); err != nil {
			return err
		}
	}
	if err := t.wipe(ctx); err != nil {
		return err
	}
	// The wiped block can be written any number of times.
	zeros := aligned(new([]byte), int64(len(t.first)))
	return t.out.pace.calibrate(ctx, func() error {
		_, err := t.out.file.WriteAt(zeros, t.offset)
		return errors.Join(err, syncData(t.out.file))
	})
}

func (t *target) wipe(ctx context.Context) error {
	return t.setFirstBlock(ctx, make([]byte, len(t.first)))
}

// setFirstBlock flushes before and after its write, because a disk may reorder writes between flushes. It can't be
// cancelled.
func (t *target) setFirstBlock(ctx context.Context, block []byte) error {
	ctx = context.WithoutCancel(ctx)
	if err := t.out.flush(ctx); err != nil {
		return err
	}
	if err := t.out.write(ctx, block, t.offset); err != nil {
		return err
	}
	return t.out.flush(ctx)
}

// commit reads the image back, and only then completes it with its first block.
func (t *target) commit(ctx context.Context, progress func(verified int64)) error {
	if t.whole {
		if err := t.out.file.Truncate(t.spans[len(t.spans)-1].end()); err != nil {
			return err
		}
	}
	if err := t.out.flush(ctx); err != nil {
		return err
	}
	progress(0)
	if err := t.readBack(ctx, t.spans, t.first, progress); err != nil {
		return err
	}
	err := t.setFirstBlock(ctx, t.first)
	if err == nil {
		// Don't cancel now: the image is complete, and this is one short read.
		err = t.readBack(context.WithoutCancel(ctx), t.spans[:1], nil, func(int64) {})
	}
	if err != nil {
		return errors.Join(err, t.wipe(ctx))
	}
	t.written += int64(len(t.first))
	return nil
}
