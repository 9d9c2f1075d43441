package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/durable"
)

const defaultFileSize = 8 << 30

// target is the device or image file that Install has opened exclusively.
type target struct {
	*os.File
	// size is the final size. A file is resized only when it is written.
	size int64
	// created means that Install made the file, and may remove it. empty means that the file holds no data.
	device, created, empty bool
}

// openTarget opens or creates the target, and doesn't modify an existing one. A size of 0 keeps its size.
func openTarget(path string, size int64) (*target, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if image.NamesDevice(path) {
			return nil, fmt.Errorf("there is no device %s; if /proc/partitions lists it, run: mount -t devtmpfs dev /dev", path)
		}
		// The file is private: the config may hold tokens, and the node stores its keys on the disk later.
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		return &target{File: f, size: cmp.Or(size, defaultFileSize), created: true, empty: true}, err
	case err != nil:
		return nil, err
	case info.Mode().IsRegular():
		f, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		if err := checkFileIdle(f); err != nil {
			f.Close()
			return nil, err
		}
		return &target{File: f, size: cmp.Or(size, info.Size(), defaultFileSize), empty: info.Size() == 0}, nil
	case info.Mode().Type() != fs.ModeDevice:
		return nil, fmt.Errorf("%s is neither a block device nor a file", path)
	case size != 0:
		return nil, fmt.Errorf("%s is a device, and only an image file can be given a size", path)
	}
	f, size, err := claimDevice(path)
	return &target{File: f, size: size, device: true}, err
}

// erase makes the disk unbootable, by wiping both GPT headers.
func (t *target) erase() error {
	if !t.device {
		if err := t.Truncate(t.size); err != nil {
			return err
		}
	}
	for _, sector := range []int64{t.size/sectorSize - 1, 1} {
		if err := durable.WriteAt(t.File, sector*sectorSize, make([]byte, sectorSize)); err != nil {
			return err
		}
	}
	return nil
}
