package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/textfile"
)

const fetchTimeout = 30 * time.Second

// Remote is a catalog at an http or https URL. It keeps what it has fetched, and asks only whether that has changed.
type Remote struct {
	URL string

	data           []byte
	etag, modified string
}

// Fetch reads the catalog, and makes the URLs in it absolute. They are relative to the given URL, not to the target of
// a redirect, which is often a signed link to one file. An error in the catalog itself is retry.Permanent.
func (r *Remote) Fetch(ctx context.Context, login outbound.Login) (Catalog, error) {
	base, err := parseURL(r.URL)
	if err != nil {
		return Catalog{}, retry.Permanent(fmt.Errorf("the catalog's URL %w", err))
	}
	name := image.Redact(r.URL) // The query may be a token, and errors end up in a status.
	if err := r.download(ctx, login); err != nil {
		return Catalog{}, fmt.Errorf("fetch %s: %w", name, outbound.WithoutURL(err))
	}
	catalog, err := Parse(name, r.data)
	if err == nil {
		catalog, err = catalog.Absolute(base)
	}
	return catalog, retry.Permanent(err)
}

func (r *Remote) download(ctx context.Context, login outbound.Login) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL, nil)
	if err != nil {
		return err
	}
	// The result is pinned in the OSUpgrade, so it must not be a proxy's stale copy.
	request.Header.Set("Cache-Control", "no-cache")
	if r.etag != "" {
		request.Header.Set("If-None-Match", r.etag)
	} else if r.modified != "" {
		request.Header.Set("If-Modified-Since", r.modified)
	}
	response, err := login.Client(r.URL).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified && r.data != nil {
		return nil
	} else if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, textfile.MaxSize+1))
	if text := bytes.TrimSpace(data); err != nil {
		return err
	} else if len(text) == 0 || text[0] == '<' {
		return errors.New("the server sent a web page or nothing, as a captive portal does")
	}
	r.data, r.etag, r.modified = data, response.Header.Get("ETag"), response.Header.Get("Last-Modified")
	if r.modified == response.Header.Get("Date") {
		r.modified = "" // The file may change again within this second.
	}
	return nil
}
