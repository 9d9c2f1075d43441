package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/retry"
)

// toEnd, as the end of a range, is the end of the file.
const toEnd = 1<<63 - 1

// source is a release file, on a disk or on a server. One goroutine reads it at a time.
type source struct {
	file *os.File
	web  *download
	// unpacked is true if it is an Unpacked, and not a release file.
	unpacked bool
	// size is negative while it isn't known.
	size    int64
	fetched atomic.Int64
	// sum, unless nil, has been fed the first summed bytes.
	sum    hash.Hash
	summed int64
}

type sourceOptions struct {
	// sum keeps the whole file's checksum.
	sum bool
	// partial requests from a server only the bytes that each read says it will need.
	partial bool
	stall   time.Duration
	login   outbound.Login
	// neighbour is FlashOptions.Neighbour.
	neighbour *http.Client
}

// isURL also matches a mistyped URL, which may hold secrets and so must not be printed like a file name.
func isURL(location string) bool {
	return strings.Contains(location, "://") || strings.HasPrefix(location, "http:") ||
		strings.HasPrefix(location, "https:")
}

// Redact returns a file name or URL that is safe for a log or a status. It removes a URL's credentials and its query,
// which may hold a token.
func Redact(location string) string {
	if !isURL(location) {
		return location
	}
	u, err := url.Parse(location)
	if err != nil || u.Host == "" {
		return "the URL"
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

func openSource(location string, o sourceOptions) (*source, error) {
	s := &source{size: -1, unpacked: o.neighbour != nil}
	if o.sum {
		s.sum = sha256.New()
	}
	if isURL(location) {
		var err error
		s.web, err = newDownload(location, o, &s.fetched)
		return s, retry.Permanent(err)
	}
	// Stat first, because opening a pipe can block forever.
	info, err := os.Stat(location)
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("not a release: it isn't a regular file")
	}
	if err == nil {
		s.size = info.Size()
		s.file, err = os.Open(location)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // Callers name the source.
	}
	return s, retry.Permanent(err)
}

func (s *source) close() {
	if s.web != nil {
		s.web.hangUp()
	} else {
		s.file.Close()
	}
}

// read reads some bytes at offset. The caller intends to continue up to until.
func (s *source) read(ctx context.Context, p []byte, offset, until int64) (n int, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if s.web != nil {
		n, err = s.web.read(ctx, p, offset, until)
		s.size = s.web.size
	} else {
		n, err = s.file.ReadAt(p, offset)
		s.fetched.Add(int64(n))
	}
	if s.sum != nil && offset == s.summed {
		s.sum.Write(p[:n])
		s.summed += int64(n)
	}
	return n, err
}

// checksum reads whatever of the file hasn't been summed yet, up to limit.
func (s *source) checksum(ctx context.Context, limit int64) (checksum, error) {
	if _, err := io.Copy(io.Discard, io.LimitReader(s.reader(ctx, s.summed, toEnd), limit-s.summed)); err != nil {
		return checksum{}, err
	}
	return checksum(s.sum.Sum(nil)), nil
}

// contentError marks an error in the file's content as permanent, unless the file has changed on the server. In that
// case a retry may work.
func (s *source) contentError(err error) error {
	if err != nil && s.web != nil && s.web.changed.Load() {
		return unserved{errChanged}
	}
	return retry.Permanent(err)
}

// sourceReader reads a source in order.
type sourceReader struct {
	ctx           context.Context
	src           *source
	offset, until int64
	failure       error
}

func (s *source) reader(ctx context.Context, offset, until int64) *sourceReader {
	return &sourceReader{ctx: ctx, src: s, offset: offset, until: until}
}

func (r *sourceReader) Read(p []byte) (int, error) {
	n, err := r.src.read(r.ctx, p, r.offset, r.until)
	r.offset += int64(n)
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a dropped connection.
		r.failure = err
	}
	return n, err
}

// explain returns the read error that caused a parser's error, or else blames the content.
func (r *sourceReader) explain(err error) error {
	if r.failure != nil {
		return r.failure
	}
	return r.src.contentError(err)
}

// withSource adds the name of the source to an error.
func withSource(location string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", Redact(location), err)
}
