package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/textfile"
)

const fetchTimeout = 30 * time.Second

// Fetch reads the catalog at an http or https URL, and makes the URLs in it absolute. They are relative to the given
// URL, not to the target of a redirect, which is often a signed link to one file. An error in the catalog itself is
// retry.Permanent.
func Fetch(ctx context.Context, location string) (Catalog, error) {
	base, err := parseURL(location)
	if err != nil {
		return Catalog{}, retry.Permanent(fmt.Errorf("the catalog's URL %w", err))
	}
	// Leave out the query, because it may be a token and errors end up in a status.
	name := (&url.URL{Scheme: base.Scheme, Host: base.Host, Path: base.Path}).String()
	data, err := download(ctx, location)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if err != nil {
		return Catalog{}, fmt.Errorf("fetch %s: %w", name, err)
	}
	catalog, err := Parse(name, data)
	if err == nil {
		catalog, err = catalog.Absolute(base)
	}
	return catalog, retry.Permanent(err)
}

func download(ctx context.Context, location string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, err
	}
	// The result is pinned in the OSUpgrade, so it must not be a proxy's stale copy.
	request.Header.Set("Cache-Control", "no-cache")
	response, err := (&http.Client{Transport: outbound.Transport}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, textfile.MaxSize+1))
	if text := bytes.TrimSpace(data); err == nil && (len(text) == 0 || text[0] == '<') {
		return nil, errors.New("the server sent a web page or nothing, as a captive portal does")
	}
	return data, err
}
