// Package unpack reads data that may be compressed with gzip, xz or zstd. It detects the format from the content,
// because names such as vmlinuz don't show it.
package unpack

import (
	"bytes"
	"compress/gzip"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const (
	gzipMagic = "\x1f\x8b\x08"
	xzMagic   = "\xfd7zXZ\x00"
	zstdMagic = "\x28\xb5\x2f\xfd"
)

// Reader reads data uncompressed. A checksum is checked only when it is read to the end.
func Reader(data []byte) (io.Reader, error) {
	r := bytes.NewReader(data)
	switch {
	case bytes.HasPrefix(data, []byte(gzipMagic)):
		return gzip.NewReader(r)
	case bytes.HasPrefix(data, []byte(xzMagic)):
		return xz.NewReader(r)
	case bytes.HasPrefix(data, []byte(zstdMagic)):
		// Without concurrency it starts no goroutine, and needs no closing.
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	}
	return r, nil
}

// Bytes returns data uncompressed.
func Bytes(data []byte) ([]byte, error) {
	r, err := Reader(data)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// Embedded is Bytes for a gzip stream that other bytes may follow.
func Embedded(data []byte) ([]byte, error) {
	r, err := Reader(data)
	if err != nil {
		return nil, err
	}
	if r, ok := r.(*gzip.Reader); ok {
		r.Multistream(false)
	}
	return io.ReadAll(r)
}
