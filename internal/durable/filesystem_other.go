//go:build !linux

package durable

import "errors"

// SyncFileSystem is unsupported here, because only a node needs it.
func SyncFileSystem(string) error { return errors.ErrUnsupported }
