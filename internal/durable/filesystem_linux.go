package durable

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// SyncFileSystem flushes the whole file system that dir is on.
func SyncFileSystem(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(os.NewSyscallError("syncfs", unix.Syncfs(int(f.Fd()))), f.Close())
}
