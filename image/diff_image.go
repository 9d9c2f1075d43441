package image

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// unpackedImage is a release's image in a temporary file. The file is mapped into memory, so that two images need not
// fit there.
type unpackedImage struct {
	index
	file *os.File
	data []byte
}

// load verifies a release, and unpacks it in dir.
func (u *unpackedImage) load(ctx context.Context, path, dir string) (err error) {
	if isURL(path) {
		return withSource(path, errors.New("a patch is made from files; download the release first"))
	}
	if u.file, err = os.CreateTemp(dir, ".slot-*"); err != nil {
		return err
	}
	if err := os.Remove(u.file.Name()); err != nil {
		return err
	}
	_, err = inspect(ctx, path, nil, func(x index, p *piece) error {
		u.index = x
		_, err := u.file.Write(p.data)
		return err
	})
	if err != nil {
		return withSource(path, err)
	}
	return u.remap(u.imageSize())
}

// remap makes data the first size bytes of the file.
func (u *unpackedImage) remap(size int64) (err error) {
	u.unmap()
	u.data, err = unix.Mmap(int(u.file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	return os.NewSyscallError("mmap", err)
}

// appendLayers extends data by the unpacked form of these layers of it.
func (u *unpackedImage) appendLayers(layers []layer) error {
	size := int64(len(u.data))
	for _, l := range layers {
		if _, err := io.Copy(io.NewOffsetWriter(u.file, size), l.unpack(u.data)); err != nil {
			return err
		}
		size += l.PlainSize
	}
	return u.remap(size)
}

func (u *unpackedImage) unmap() {
	if u.data != nil {
		_ = unix.Munmap(u.data) // It fails only for memory that isn't mapped.
		u.data = nil
	}
}

func (u *unpackedImage) close() {
	u.unmap()
	if u.file != nil {
		u.file.Close()
	}
}
