// Package lock provides locks between processes. A lock is released when its holder exits, and the holder's children
// don't inherit it.
package lock

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"monok8s.io/monok8s/internal/retry"
)

// ErrHeld means that someone else has the lock.
var ErrHeld = errors.New("another process holds the lock")

// Take locks the file at path until the result is closed, and creates the file if necessary. It polls with backoff,
// because a blocking flock can't be cancelled.
func Take(ctx context.Context, path string, backoff retry.Backoff) (io.Closer, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return nil, err
	}
	err = backoff.Do(ctx, func() error {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return ErrHeld
		} else if err != nil {
			return retry.Permanent(fmt.Errorf("locking %s: %w", path, err))
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
