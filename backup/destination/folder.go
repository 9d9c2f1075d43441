package destination

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"monok8s.io/monok8s/internal/durable"
)

type folder string

func (f folder) String() string { return string(f) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) Put(ctx context.Context, name string, data []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := durable.Copy(f.path(name), bytes.NewReader(data), 0o600)
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("the destination %s is full: %w", f, err)
	case errors.Is(err, syscall.EROFS): // A node covers the mount point of an absent disk.
		return fmt.Errorf("the disk of the destination %s is absent or read-only: %w", f, err)
	}
	return err
}

func (f folder) Get(ctx context.Context, name string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	file, err := os.Open(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		// An object on a disk that is unplugged is not lost.
		if entries, _ := os.ReadDir(string(f)); len(entries) == 0 {
			return nil, fmt.Errorf("the destination %s is absent or empty; is its disk mounted?", f)
		}
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAll(file)
}

// List includes the unfinished files that a power cut has left, so that pruning removes them.
func (f folder) List(_ context.Context, below string) (objects []Object, err error) {
	err = fs.WalkDir(os.DirFS(string(f)), below, func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && entry.Type().IsRegular() {
			if info, err = entry.Info(); err == nil {
				objects = append(objects, Object{name, info.Size()})
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the destination %s can't be read: %w", f, err)
	}
	return objects, nil
}

func (f folder) Delete(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return durable.RemoveAll(f.path(name))
}
