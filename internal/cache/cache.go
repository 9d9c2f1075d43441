// Package cache stores slow build results outside the checkout, so that clones and concurrent builds share them.
package cache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/lock"
	"monok8s.io/monok8s/internal/retry"
)

// Root returns the cache's folder, which may not exist yet.
func Root() (string, error) {
	if dir := os.Getenv("MONOK8S_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no folder for the build cache: %w; set MONOK8S_CACHE", err)
	}
	return filepath.Join(dir, "monok8s"), nil
}

// Key hashes all the inputs of an entry, for use in its name.
func Key(inputs ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", inputs)))
}

// Entry returns the cache folder of that name. If it doesn't exist, fill creates its content first, in one process at
// a time. An entry appears atomically and never changes, so it is read without a lock.
func Entry(ctx context.Context, name string, fill func(dir string) error) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	entry := filepath.Join(root, name)
	if _, err := os.Stat(entry); err == nil {
		return entry, nil
	}
	return entry, locked(ctx, entry, func() error {
		if _, err := os.Stat(entry); err == nil {
			return nil
		}
		partial := entry + ".partial"
		if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
			return err
		}
		if err := fill(partial); err != nil {
			return errors.Join(err, os.RemoveAll(partial))
		}
		if err := durable.SyncTree(partial); err != nil {
			return err
		}
		return os.Rename(partial, entry)
	})
}

// WithFolder calls use with the cache folder of that name, which keeps its content between calls. Other callers wait
// until use returns.
func WithFolder(ctx context.Context, name string, use func(dir string) error) error {
	root, err := Root()
	if err != nil {
		return err
	}
	dir := filepath.Join(root, name)
	return locked(ctx, dir, func() error {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		return use(dir)
	})
}

func locked(ctx context.Context, path string, do func() error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return fmt.Errorf("making the build cache: %w; MONOK8S_CACHE can name another folder", err)
	}
	held, err := lock.Take(ctx, path+".lock", retry.Every(100*time.Millisecond))
	if err != nil {
		return fmt.Errorf("waiting to build %s: %w", filepath.Base(path), err)
	}
	defer held.Close()
	return do()
}
