package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
)

// RunningSlot is the slot that a node has booted.
type RunningSlot struct {
	Disk Layout
	Slot bootenv.Slot
}

// peek returns the manifest of the release to install. Nothing has checked it yet.
func (o InstallOptions) peek(ctx context.Context) (*manifest.Manifest, error) {
	if o.Running == nil {
		return image.Peek(ctx, o.Image)
	}
	m, err := o.Running.Disk.Manifest(o.Running.Slot)
	return &m, err
}

// checkedSlot returns the bytes for slot A once all of them have been checked, and a function that releases them.
func (p *installPlan) checkedSlot(
	ctx context.Context, opts InstallOptions, t *target,
) (slot io.ReaderAt, done func() error, err error) {
	dataSize := p.manifest.Verity.DataSize
	size := dataSize + image.TreeSize(dataSize) + mib // The last MiB is for the manifest.
	if opts.Running != nil {
		return opts.Running.open(size, *p.manifest.Verity)
	}
	scratch, err := makeScratch(t.scratchFolders(), size)
	if err != nil {
		return nil, nil, err
	}
	f, err := p.unpack(ctx, opts, filepath.Join(scratch, "slot"))
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(scratch))
	}
	return f, func() error { return errors.Join(f.Close(), os.RemoveAll(scratch)) }, nil
}

// open checks the slot's file system and its verity tree, and returns its first size bytes.
func (r RunningSlot) open(size int64, v manifest.Verity) (slot io.ReaderAt, done func() error, err error) {
	partition := r.Disk.Slot(r.Slot)
	path, offset := r.Disk.Extent(partition)
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	slot = io.NewSectionReader(f, offset, min(size, partition.Size))
	tree, err := verifiedTree(slot, v)
	stored := make([]byte, len(tree))
	if err == nil {
		_, err = slot.ReadAt(stored, v.DataSize)
	}
	if err == nil && !bytes.Equal(stored, tree) {
		err = errors.New("its verity tree is damaged")
	}
	if err != nil {
		f.Close()
		return nil, nil, fmt.Errorf("slot %s can't be copied: %w", r.Slot, err)
	}
	return slot, f.Close, nil
}

// unpack checks the release by flashing it to a scratch file, so that even a URL is read only once.
func (p *installPlan) unpack(ctx context.Context, opts InstallOptions, path string) (*os.File, error) {
	_, err := image.Flash(ctx, image.FlashOptions{
		Source: opts.Image, Dest: path, Room: p.layout.SlotA.Size, Checksum: opts.Checksum, Progress: opts.Progress,
	})
	if err != nil {
		return nil, err
	}
	f, size, err := openSized(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	// The plan was made from the manifest in the file's header, which was not yet verified.
	m, err := readManifest(io.NewSectionReader(f, 0, size))
	want := p.manifest
	if err == nil && (m.Version != want.Version || m.Board != want.Board || *m.Verity != *want.Verity ||
		!reflect.DeepEqual(m.BootFiles, want.BootFiles)) {
		err = errors.New("it isn't what the head of the file describes")
	}
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("the release's slot: %w", err)
	}
	return f, nil
}
