package image

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"monok8s.io/monok8s/image/manifest"
)

// Unpacked is a release as a node that has flashed it can pass it on: the head of its file, followed by the image. The
// file's compressed frames can't be made again.
type Unpacked struct {
	Manifest      manifest.Manifest
	IndexChecksum string

	head      []byte
	imageSize int64
}

// NewUnpacked takes what FlashOptions.KeepHead was given.
func NewUnpacked(frame []byte) (Unpacked, error) {
	h, err := decodeHead(bytes.NewReader(frame), int64(len(frame)))
	if err != nil {
		return Unpacked{}, err
	}
	return Unpacked{h.manifest, h.indexChecksum().String(), frame, h.imageSize()}, nil
}

// Size returns the size of the head and the image.
func (u Unpacked) Size() int64 { return int64(len(u.head)) + u.imageSize }

// sharingPace is common to all readers, so that together they load the disk like one balanced flash.
var sharingPace, _ = Balanced.pacer()

// UnpackedReader reads an Unpacked. It doesn't check the image, as the flash that takes it does.
type UnpackedReader struct {
	ctx     context.Context
	release Unpacked
	file    *os.File
	start   int64
	// window is the part of the image at windowOffset, and lies in buffer.
	window, buffer []byte
	windowOffset   int64
}

// Open returns a reader, given the file or device in which the image starts at offset.
func (u Unpacked) Open(ctx context.Context, path string, offset int64) (*UnpackedReader, error) {
	file, err := openUncached(path)
	return &UnpackedReader{ctx: ctx, release: u, file: file, start: offset}, err
}

// ReadAt is not safe for concurrent use.
func (r *UnpackedReader) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, errors.New("the offset is negative")
	}
	head := r.release.head
	n = copy(p, head[min(offset, int64(len(head))):])
	for n < len(p) {
		at := offset + int64(n-len(head))
		if at >= r.release.imageSize {
			return n, io.EOF
		}
		if at < r.windowOffset || at >= r.windowOffset+int64(len(r.window)) {
			window, err := diskReader{r.file, sharingPace}.read(r.ctx, &r.buffer, r.start+at,
				min(readBurst, r.release.imageSize-at))
			if err != nil {
				r.window = nil
				return n, err
			}
			r.window, r.windowOffset = window, at
		}
		n += copy(p[n:], r.window[at-r.windowOffset:])
	}
	return n, nil
}

// Close closes the file or device.
func (r *UnpackedReader) Close() error { return r.file.Close() }

// placeUnpacked makes each chunk its own frame, in a source that is an Unpacked.
func (x index) placeUnpacked() {
	headSize := x.chunks[0].frameOffset
	for i := range x.chunks {
		c := &x.chunks[i]
		c.frameOffset, c.frameSize = headSize+c.offset, c.size
	}
}
