package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"monok8s.io/monok8s/image/manifest"
)

// Locate returns where a file's content is in the ext4 image at path.
func Locate(path string, file File) (*manifest.Span, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	found := make([]byte, len(file.Data))
	start := found[:min(len(found), 64)]
	for at := int64(0); ; at += blockSize {
		if _, err := f.ReadAt(start, at); errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("the slot doesn't hold %s in one piece", file.Name)
		} else if err != nil {
			return nil, err
		}
		if !bytes.HasPrefix(file.Data, start) {
			continue
		}
		if _, err := f.ReadAt(found, at); err == nil && bytes.Equal(found, file.Data) {
			return &manifest.Span{Offset: at, Size: int64(len(file.Data))}, nil
		}
	}
}
