package share

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/retry"
)

const (
	askEvery   = 2 * time.Second
	askTimeout = 5 * time.Second
	// maxAsked limits the questions in a large cluster.
	maxAsked = 32
)

// Source is where a flash takes the release from. The zero value is the release's own server.
type Source struct {
	// URL and Client are for image.FlashOptions, as Source and Neighbour.
	URL    string
	Client *http.Client
}

// Download is a release that this node needs.
type Download struct {
	// IndexChecksum is written as `ctl image inspect` prints it.
	IndexChecksum string
	// Flash writes the release from a source, and goes on where its last call stopped.
	Flash func(ctx context.Context, from Source, progress func(image.Progress)) error
	// Note is given a few words whenever the node begins to wait, or changes its source. They may be empty.
	Note func(string)
}

// Fetch flashes the release from a neighbour that has it or is downloading it, and otherwise from its server. A fault
// of a neighbour is no error.
func (s *Site) Fetch(ctx context.Context, d Download) error {
	neighbours, _ := s.state()
	f := fetch{site: s, Download: d, neighbours: neighbours[:min(len(neighbours), maxAsked)]}
	for _, n := range f.neighbours {
		client := s.clientFor(n)
		defer client.CloseIdleConnections()
		f.clients, f.standings = append(f.clients, client), append(f.standings, standing{name: n.Name})
	}
	defer s.setClaim(claim{})
	return f.run(ctx)
}

// fetch is one call of Fetch. Its three lists are in the same order.
type fetch struct {
	Download
	site       *Site
	neighbours []Neighbour
	clients    []*http.Client
	standings  []standing
}

func (f *fetch) run(ctx context.Context) error {
	claimed := false
	for round := int64(0); ctx.Err() == nil; round++ {
		f.askAll(ctx)
		next := choose(f.site.NodeName(), f.standings, time.Now())
		if claimed && next == (choice{claim: true}) {
			return f.download(ctx)
		}
		claimed = next.claim
		if claimed {
			f.site.setClaim(claim{f.IndexChecksum, round})
		} else {
			f.site.setClaim(claim{})
		}
		if next.copyFrom != "" && f.copyFrom(ctx, next.copyFrom) {
			return nil
		} else if next.waitFor != "" {
			f.Note("waiting for " + next.waitFor + ", which gets it for this site")
			_ = retry.Sleep(ctx, askEvery) // The loop ends with ctx.
		}
	}
	return ctx.Err()
}

func (f *fetch) download(ctx context.Context) error {
	note := ""
	for _, n := range f.standings {
		if n.failure != nil {
			note = fmt.Sprintf("from its server, because the copy from %s failed: %v", n.name, n.failure)
		} else if n.last.Has || n.last.Claims {
			note = fmt.Sprintf("from its server, because %s has made no progress for %s", n.name, stallLimit)
		}
	}
	f.Note(note)
	return f.Flash(ctx, Source{}, func(p image.Progress) {
		f.site.setClaim(claim{f.IndexChecksum, p.Done + p.Verified})
	})
}

// copyFrom reports whether the copy has succeeded.
func (f *fetch) copyFrom(ctx context.Context, name string) bool {
	i := slices.IndexFunc(f.neighbours, func(n Neighbour) bool { return n.Name == name })
	f.Note("from " + name)
	err := f.Flash(ctx, Source{f.url(i) + contentPath, f.clients[i]}, func(image.Progress) {})
	if err == nil {
		return true
	}
	n := &f.standings[i]
	n.changed, n.failure = time.Now(), err
	n.failures++
	if !image.IsUnserved(err) { // Its copy is damaged, or this node refuses the release.
		n.failures = maxFailures
	}
	return false
}

func (f *fetch) url(i int) string {
	return "https://" + f.neighbours[i].Address + releasesPath + f.IndexChecksum
}

func (f *fetch) askAll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i := range f.neighbours {
		asking.Go(func() {
			n := &f.standings[i]
			a, err := ask(ctx, f.clients[i], f.url(i))
			// A node that is off, or runs a release from before the sharing, is silent.
			n.silent = err != nil
			if !n.silent && a != n.last {
				n.last, n.changed = a, time.Now()
			}
		})
	}
	asking.Wait()
}

func ask(ctx context.Context, client *http.Client, url string) (a answer, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return a, err
	}
	response, err := client.Do(request)
	if err != nil {
		return a, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, 4<<10)).Decode(&a)
	return a, err
}
