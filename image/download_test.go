package image

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/retry"
)

// failingWriter lets so many bytes through, calls then, and drops the connection.
type failingWriter struct {
	http.ResponseWriter
	left int
	then func()
}

func (w *failingWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	if w.left -= n; n < len(p) {
		w.ResponseWriter.(http.Flusher).Flush()
		w.then()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func dropping(after int, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { next(&failingWriter{w, after, func() {}}, r) }
}

func stalling(after int, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		next(&failingWriter{w, after, func() { <-r.Context().Done() }}, r)
	}
}

func silent(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func withoutRanges(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Range")
		next(w, r)
	}
}

func tagged(tag string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"`+tag+`"`)
		next(w, r)
	}
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(code)
	}
}

func redirect(location string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", location)
		w.WriteHeader(http.StatusFound)
	}
}

// inTurn gives each handler one request, and the last all the rest.
func inTurn(handlers ...http.HandlerFunc) http.HandlerFunc {
	var requests atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(requests.Add(1)), len(handlers))-1](w, r)
	}
}

func TestDownloadOutlastsAPoorServer(t *testing.T) {
	r := pack(t, noise(1, 1<<20), nil)
	good := static(r.file)
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		// twice is the most that may be fetched a second time.
		twice int64
	}{
		"drops again and again":  {dropping(150_000, good), 0},
		"drops inside the index": {inTurn(dropping(100, good), good), 0},
		"stalls again and again": {stalling(400_000, good), 0},
		"never answers at first": {inTurn(silent, good), 0},
		"busy":                   {inTurn(status(429), status(503), good), 0},
		"drops, and no ranges":   {inTurn(dropping(300_000, good), withoutRanges(good)), 300_000},
		"mirrors differ in tag":  {inTurn(dropping(300_000, tagged("a", good)), tagged("b", good)), 0},
		"redirects":              {inTurn(redirect("/a"), dropping(300_000, good), redirect("/b"), good), 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := FlashOptions{Source: serveWith(t, c.handler), Checksum: r.Checksum, StallTimeout: 500 * time.Millisecond}
			assert.LessOrEqual(t, flashed(t, o, r.raw).Fetched, r.FileSize+c.twice)
		})
	}
}

func TestFaultThatMayPassIsNotPermanent(t *testing.T) {
	r, sameSize, longer := pack(t, noise(1, 2<<20), nil), noise(2, 2<<20), noise(2, 3<<20)
	sameSize = append(sameSize, make([]byte, len(r.file)-len(sameSize))...)
	start := dropping(1<<20, tagged("a", static(r.file)))
	for name, c := range map[string]struct {
		then  http.HandlerFunc
		cause string
	}{
		"swapped for one as long": {tagged("b", static(sameSize)), "changed on the server"},
		"swapped for a longer":    {static(longer), "changed on the server"},
		"swapped for a stub":      {static([]byte("gone")), "changed on the server"},
		"stays busy":              {status(503), "503 Service Unavailable"},
		"stays silent":            {silent, "stalled"},
		"never gets further":      {withoutRanges(start), "cut off at byte 1048576"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := FlashOptions{Source: serveWith(t, inTurn(start, c.then)), Checksum: r.Checksum}
			if c.cause == "stalled" {
				o.StallTimeout = 300 * time.Millisecond
			}
			err := abandoned(t, o)
			assert.ErrorContains(t, err, c.cause)
			assert.False(t, retry.IsPermanent(err))
		})
	}
}

func TestCancelInterruptsASilentServer(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	url := serveWith(t, func(w http.ResponseWriter, r *http.Request) {
		cancel()
		silent(w, r)
	})
	_, err := Flash(ctx, FlashOptions{Source: url, Dest: writeFile(t, nil), Checksum: sum(nil), StallTimeout: time.Hour})
	assert.ErrorIs(t, err, context.Canceled)
	assert.False(t, retry.IsPermanent(err))
}

func withSecrets(url string) string {
	return strings.Replace(url, "://", "://SECRETuser:SECRETword@", 1) + "?token=SECRET#SECRET"
}

func TestErrorsGiveTheCauseAndNoSecret(t *testing.T) {
	missing := serveWith(t, status(404))
	for url, cause := range map[string]string{
		withSecrets(missing):                                          missing + ": the server answered 404 Not Found",
		withSecrets(serveWith(t, status(403))):                        "403 Forbidden",
		withSecrets(serveWith(t, static([]byte("<html>")))):           "HTML",
		withSecrets(serveWith(t, redirect("/again?token=SECRET"))):    "in a loop",
		withSecrets(serveWith(t, redirect("/%zz?token=SECRET"))):      "malformed",
		withSecrets(strings.Replace(missing, "http", "ftp", 1)):       "http:// or https://",
		withSecrets(strings.Replace(missing, "release", "%zz", 1)):    "malformed",
		strings.Replace(withSecrets(missing), "http://", "http:/", 1): "http:// or https://",
	} {
		err := refused(t, FlashOptions{Source: url, Checksum: sum(nil)})
		assert.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "SECRET")
	}
}

func TestConnectionErrorHoldsNoSecret(t *testing.T) {
	t.Parallel()
	url := serveWith(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, err := Peek(t.Context(), withSecrets(url))
	require.ErrorContains(t, err, url)
	assert.NotContains(t, err.Error(), "SECRET")
}

func TestCredentialsReachOnlyTheirOwnServer(t *testing.T) {
	r := pack(t, oldSlot, nil)
	mirror := serveWith(t, func(w http.ResponseWriter, request *http.Request) {
		assert.Empty(t, request.Referer())
		assert.Empty(t, request.Header.Get("Authorization"))
		static(r.file)(w, request)
	})
	origin := serveWith(t, func(w http.ResponseWriter, request *http.Request) {
		_, password, _ := request.BasicAuth()
		assert.Equal(t, "SECRETword", password)
		assert.Equal(t, "token=SECRET", request.URL.RawQuery)
		redirect(mirror)(w, request)
	})
	flashed(t, FlashOptions{Source: withSecrets(origin), Checksum: r.Checksum}, r.raw)
}
