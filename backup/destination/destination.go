// Package destination stores whole objects by name, in a bucket of S3-compatible storage or in a folder.
package destination

import (
	"context"
	"errors"
	"io"
	"strings"
)

// maxObject is far above the size of any object that a backup has.
const maxObject = 64 << 20

// ErrTooLarge is in the error of Get for an object that no backup can have written.
var ErrTooLarge = errors.New("it is too large to be part of a backup")

// Settings say where a destination is.
type Settings struct {
	// Place is a folder's absolute path, http(s)://HOST/BUCKET/PREFIX, or s3://BUCKET/PREFIX for Amazon's.
	Place string `json:"place"`
	// Login is ACCESS_KEY:SECRET_KEY.
	Login  string `json:"login,omitempty"`
	Region string `json:"region,omitempty"`
}

// IsFolder reports whether the place is no URL.
func (s Settings) IsFolder() bool { return !strings.Contains(s.Place, "://") }

// Object is an entry of a listing.
type Object struct {
	Name string
	Size int64
}

// Store is an open destination. A name has slashes, and no dots between them.
type Store interface {
	// Put stores all of an object, or none of it.
	Put(ctx context.Context, name string, data []byte) error
	// Get has fs.ErrNotExist in its error if there is no such object.
	Get(ctx context.Context, name string) ([]byte, error)
	// List returns the objects below a folder, at any depth.
	List(ctx context.Context, folder string) ([]Object, error)
	// Delete succeeds if there is no such object.
	Delete(ctx context.Context, name string) error
	// String returns the place.
	String() string
}

// Open checks the settings. It makes no request.
func Open(s Settings) (Store, error) {
	if s.IsFolder() {
		return folder(s.Place), nil
	}
	return openBucket(s)
}

func readAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxObject+1))
	if len(data) > maxObject {
		return nil, ErrTooLarge
	}
	return data, err
}
