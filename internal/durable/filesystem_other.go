//go:build !linux

package durable

import "errors"

// SyncFileSystem is for a node, and a node is Linux.
func SyncFileSystem(string) error { return errors.ErrUnsupported }
