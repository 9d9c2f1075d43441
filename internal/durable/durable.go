// Package durable writes files so that a power cut leaves either the old content or the new. When a call returns, its
// change is on the disk.
package durable

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// WriteFile replaces path with data, creating its folders as needed. A file that already has that content is only
// synced, which reduces wear on the flash.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	if holds(path, data, perm) {
		return errors.Join(Sync(path), Sync(filepath.Dir(path)))
	}
	return Write(path, perm, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}

func holds(path string, data []byte, perm fs.FileMode) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode() != perm || info.Size() != int64(len(data)) {
		return false
	}
	old, err := os.ReadFile(path)
	return err == nil && bytes.Equal(old, data)
}

// Write replaces path with what fill writes, making its folders as needed.
// If fill fails, path is left as it was.
func Write(path string, perm fs.FileMode, fill func(*os.File) error) error {
	dir := filepath.Dir(path)
	if err := MkdirAll(dir); err != nil {
		return err
	}
	// The leading dot hides the unfinished file from the kubelet's manifest scan.
	f, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = errors.Join(f.Chmod(perm), f.Sync())
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return Sync(dir)
}

// Copy replaces path with all that r holds.
func Copy(path string, r io.Reader, perm fs.FileMode) error {
	return Write(path, perm, func(f *os.File) error {
		_, err := io.Copy(f, r)
		return err
	})
}

// Device is an open file or disk.
type Device interface {
	io.WriterAt
	Sync() error
}

// WriteAt writes in place, and syncs. A power cut may tear the write, so the caller needs a second copy or a checksum.
func WriteAt(d Device, offset int64, data []byte) error {
	if _, err := d.WriteAt(data, offset); err != nil {
		return err
	}
	return d.Sync()
}

// MkdirAll is os.MkdirAll with each new folder's entry synced.
func MkdirAll(dir string) error {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return &fs.PathError{Op: "mkdir", Path: dir, Err: syscall.ENOTDIR}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := MkdirAll(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Sync(parent)
}

// RemoveAll is os.RemoveAll with the removal synced.
func RemoveAll(path string) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	if err := Sync(filepath.Dir(path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Sync flushes one file or folder.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// SyncTree flushes all that another program wrote under root. Files may come
// and go meanwhile, and root may be missing.
func SyncTree(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			err = Sync(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}
