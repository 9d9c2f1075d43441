package disk

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
)

// The boot script names the boot disk by a GUID, and copies of one disk share their GUIDs. So a disk gets new ones
// when it may have a twin, and the machine boots again. Whichever disk the loader then starts from, its name is unique.

// ErrRenamed means that a disk has got new GUIDs, and that the machine must reboot.
var ErrRenamed = errors.New("it has got an identity of its own")

var (
	errTooSmall    = errors.New("it is smaller than the image that was copied to it")
	errDropsWrites = errors.New("it doesn't keep what is written to it")
)

// imagePrefix starts the GUID of the bootstate partition in an image that is made to be copied.
var imagePrefix = []byte("mk8simg")

func (t table) isCopyOfImage() bool { return bytes.HasPrefix(t.entries[1].ID[:], imagePrefix) }

func (t table) markAsImage() { copy(t.entries[1].ID[:], imagePrefix) }

// rename gives a disk and its partitions new GUIDs.
func rename(path string) error {
	f, size, err := openSized(path, os.O_RDWR)
	if err != nil {
		return err
	}
	defer f.Close()
	t, err := readTable(f, size)
	if err != nil {
		return err
	}
	if t.header.Other >= size/sectorSize {
		return errTooSmall
	}
	// The backup must be at the end of the disk to be of use if the next write is torn.
	t = t.grown(size)
	t.header.ID, t.entries = randomGUID(), slices.Clone(t.entries)
	for i := range partitionNames {
		t.entries[i].ID = randomGUID()
	}
	if err := errors.Join(t.write(f), dropCache(f)); err != nil {
		return err
	}
	// A disk that drops writes would otherwise make the machine reboot for ever.
	if written, err := readTableAt(f, 1); err != nil || written.header.ID != t.header.ID {
		return errDropsWrites
	}
	return nil
}

// renameTwins returns an error that wraps ErrRenamed if it has renamed one of the disks that the boot script's GUID
// matches. It returns nil if the first of them is the boot disk.
func renameTwins(matches []foundDisk) error {
	if len(matches) == 1 {
		return renameCopyOfImage(matches[0])
	}
	var failures []error
	for _, twin := range slices.Backward(matches) {
		err := rename(twin.Path)
		if err == nil && !slices.ContainsFunc(matches, foundDisk.keepsItsName) {
			return nil // They are one disk, which the machine reaches by several paths.
		} else if err == nil {
			return fmt.Errorf("%s was a copy of another disk: %w", twin.Path, ErrRenamed)
		}
		failures = append(failures, fmt.Errorf("%s: %w", twin.Path, err))
	}
	return fmt.Errorf("%w: %w", errTwoDisks(matches), errors.Join(failures...))
}

func renameCopyOfImage(d foundDisk) error {
	if !d.isCopyOfImage() {
		return nil
	}
	switch err := rename(d.Path); {
	case err == nil:
		return fmt.Errorf("%s was written from an image: %w", d.Path, ErrRenamed)
	case errors.Is(err, errTooSmall):
		return fmt.Errorf("%s: %w", d.Path, err)
	}
	return nil // A disk that takes no writes can still boot, and the node then reports that.
}

// foundDisk is a monok8s disk with its table.
type foundDisk struct {
	Layout
	table
}

// keepsItsName is false only if the disk now has another GUID than when it was found.
func (d foundDisk) keepsItsName() bool {
	f, size, err := openSized(d.Path, os.O_RDONLY)
	if err != nil {
		return true
	}
	defer f.Close()
	cacheErr := dropCache(f)
	now, err := readTable(f, size)
	return cacheErr != nil || err != nil || now.header.ID == d.header.ID
}

func errTwoDisks(matches []foundDisk) error {
	return fmt.Errorf("%s and %s could both be the boot disk; remove one of them", matches[0].Path, matches[1].Path)
}
