package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/retry"
)

const (
	defaultStall = 30 * time.Second
	// maxRetryAfter is the longest wait that a busy server may ask for.
	maxRetryAfter = 30 * time.Second
)

// reconnect counts only consecutive failures. Any progress resets it.
var reconnect = retry.Backoff{First: 250 * time.Millisecond, Max: 2 * time.Second, Attempts: 5}

var errChanged = errors.New("the file changed on the server during the download; try again")

type unserved struct{ error }

func (u unserved) Unwrap() error { return u.error }

// Unserved marks an error as one that says nothing about the release.
func Unserved(err error) error { return unserved{err} }

// IsUnserved reports whether err means that the server did not deliver the file: it was unreachable, refused, or sent a
// page instead. That says nothing about the release.
func IsUnserved(err error) bool { return errors.As(err, new(unserved)) }

// download reads a URL at any offset, and resumes after a connection fails.
type download struct {
	url     string
	client  *http.Client
	stall   time.Duration
	partial bool
	fetched *atomic.Int64

	// size is negative while it isn't known.
	size int64
	// stamp identifies the version of the file. Mirrors of one file may differ in it, so a change is not an error. It
	// only explains a hash that doesn't match.
	stamp     string
	changed   atomic.Bool
	notBefore time.Time

	// body, if open, yields the bytes from position up to end.
	body          io.ReadCloser
	position, end int64
	request       context.Context
	abort         context.CancelCauseFunc
}

func newDownload(location string, o sourceOptions, fetched *atomic.Int64) (*download, error) {
	// The parser's own error would quote the credentials.
	u, err := url.Parse(location)
	if err != nil {
		return nil, errors.New("it is malformed; percent-encode any special characters in it")
	}
	if u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("give an http:// or https:// URL with a host, or a file's path")
	}
	return &download{
		url: location, client: cmp.Or(o.neighbour, o.login.Client(location)), stall: cmp.Or(o.stall, defaultStall),
		partial: o.partial, fetched: fetched, size: -1,
	}, nil
}

func (d *download) read(ctx context.Context, p []byte, offset, until int64) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	var final error
	err = reconnect.Do(ctx, func() error {
		n, err = d.readOnce(ctx, p, offset, until)
		if err != nil {
			d.hangUp()
		}
		if err == io.EOF || errors.Is(err, errChanged) { //nolint:errorlint // A wrapped EOF is a dropped connection.
			final = err
		}
		if n > 0 || final != nil {
			return nil
		}
		return err
	})
	if err = cmp.Or(err, final); err != nil && err != io.EOF { //nolint:errorlint // As above.
		err = unserved{err}
	}
	return n, err
}

func (d *download) readOnce(ctx context.Context, p []byte, offset, until int64) (int, error) {
	if d.size >= 0 && offset >= d.size {
		return 0, io.EOF
	}
	if d.body == nil || offset < d.position || offset >= d.end {
		d.hangUp()
		if err := d.connect(ctx, offset, until); err != nil {
			return 0, err
		}
	}
	// A server without ranges sends the file from its start.
	for d.position < offset {
		if _, err := d.readBody(ctx, p[:min(int64(len(p)), offset-d.position)]); err != nil {
			return 0, err
		}
	}
	return d.readBody(ctx, p[:min(int64(len(p)), d.end-d.position)])
}

func (d *download) readBody(ctx context.Context, p []byte) (int, error) {
	stop := d.watch(ctx)
	n, err := d.body.Read(p)
	stop()
	d.position += int64(n)
	d.fetched.Add(int64(n))
	switch {
	case err == nil || d.position == d.end:
		return n, nil
	case err == io.EOF && d.size < 0 && d.end == toEnd:
		d.size = d.position
		return n, io.EOF
	case err == io.EOF || errors.Is(err, io.ErrUnexpectedEOF):
		return n, fmt.Errorf("the download was %w at byte %d: the server closed the connection", errCutOff, d.position)
	}
	return n, fmt.Errorf("the download stopped at byte %d: %w", d.position, cmp.Or(context.Cause(d.request), err))
}

// watch aborts the request if ctx ends, or if stop isn't called in time. Only the wait for the server counts, so a
// slow disk is never mistaken for a stall.
func (d *download) watch(ctx context.Context) (stop func()) {
	abort := d.abort
	timer := time.AfterFunc(d.stall, func() { abort(fmt.Errorf("the server stalled: it sent nothing for %s", d.stall)) })
	forget := context.AfterFunc(ctx, func() { abort(ctx.Err()) })
	return func() {
		timer.Stop()
		forget()
	}
}

func (d *download) hangUp() {
	if d.body != nil {
		d.body.Close()
		d.body = nil
	}
	if d.abort != nil {
		d.abort(nil)
	}
}

func (d *download) connect(ctx context.Context, offset, until int64) error {
	if err := retry.Sleep(ctx, time.Until(d.notBefore)); err != nil {
		return err
	}
	// A response outlives the read that requested it. watch ties it to the context of each later read.
	d.request, d.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	request, err := http.NewRequestWithContext(d.request, http.MethodGet, d.url, nil)
	if err != nil {
		return retry.Permanent(withoutURL(err))
	}
	// Offsets and checksums are of the stored bytes.
	request.Header.Set("Accept-Encoding", "identity")
	if d.partial && offset < until && until != toEnd {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, until-1))
	} else if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	stop := d.watch(ctx)
	response, err := d.client.Do(request)
	stop()
	if err != nil {
		return cmp.Or(context.Cause(d.request), withoutURL(err))
	}
	d.body = response.Body
	return d.accept(response, offset)
}

// accept determines which bytes a response holds.
func (d *download) accept(response *http.Response, offset int64) error {
	size := response.ContentLength
	switch response.StatusCode {
	case http.StatusOK:
		d.position, d.end = 0, toEnd
		if size >= 0 {
			d.end = size
		}
	case http.StatusPartialContent:
		var ok bool
		d.position, d.end, size, ok = parseContentRange(response.Header.Get("Content-Range"))
		if !ok || offset < d.position || offset >= d.end {
			return retry.Permanent(errors.New("the server sent another part of the file than was asked for"))
		}
	case http.StatusRequestedRangeNotSatisfiable:
		if d.size >= 0 {
			return errChanged
		}
		return io.EOF
	default:
		if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31); err == nil {
			d.notBefore = time.Now().Add(min(time.Duration(seconds)*time.Second, maxRetryAfter))
		}
		return statusError(response.StatusCode)
	}
	if size >= 0 {
		if d.size >= 0 && size != d.size {
			return errChanged
		}
		d.size = size
	}
	stamp := response.Header.Get("ETag") + response.Header.Get("Last-Modified")
	if d.stamp = cmp.Or(d.stamp, stamp); stamp != d.stamp {
		d.changed.Store(true)
	}
	if offset >= d.end {
		return io.EOF
	}
	return nil
}

// parseContentRange returns a half-open range, and a negative size if there is none.
func parseContentRange(header string) (start, end, size int64, ok bool) {
	var total string
	if _, err := fmt.Sscanf(header, "bytes %d-%d/%s", &start, &end, &total); err != nil || start < 0 || end < start {
		return 0, 0, 0, false
	}
	if total == "*" {
		return start, end + 1, -1, true
	}
	size, err := strconv.ParseInt(total, 10, 64)
	return start, end + 1, size, err == nil && end < size
}

// statusError uses the standard text of a status, because the server's own text can't be trusted.
func statusError(code int) error {
	err := fmt.Errorf("the server answered %s", strings.TrimSpace(strconv.Itoa(code)+" "+http.StatusText(code)))
	switch {
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return err
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		err = fmt.Errorf("%w; check the URL's credentials, and that they haven't expired", err)
	default:
		err = fmt.Errorf("%w; check the URL", err)
	}
	return retry.Permanent(err)
}

// withoutURL removes the URLs that net/http quotes in its errors, because they may hold secrets.
func withoutURL(err error) error {
	err = outbound.WithoutURL(err)
	if errors.Is(err, io.EOF) { // A caller would take that for the end of the file.
		return errors.New("the server closed the connection without an answer")
	}
	if strings.Contains(err.Error(), "Location header") {
		return retry.Permanent(errors.New("the server redirects to a malformed URL"))
	}
	return err
}
