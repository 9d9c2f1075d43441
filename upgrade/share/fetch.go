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
	"monok8s.io/monok8s/internal/text"
)

const (
	askEvery   = 2 * time.Second
	askTimeout = 5 * time.Second
	// listTimeout is how long a download waits for the first list of neighbours.
	listTimeout = 30 * time.Second
	// maxAsked limits the questions in a large cluster.
	maxAsked = 32
	// siteLimit is how long a node waits for and copies from its neighbours in all, because a faulty one can show
	// progress without end.
	siteLimit = 6 * time.Hour
	// outageLimit is how long a download that has begun keeps its claim while its server is away. It is well within
	// stallLimit.
	outageLimit = 5 * time.Minute
	outagePause = 10 * time.Second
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
	neighbours := s.awaitNeighbours(ctx)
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
	limited, cancel := context.WithTimeout(ctx, siteLimit)
	defer cancel()
	switch copied := f.copyOrClaim(limited); {
	case copied:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case limited.Err() != nil:
		f.Note(fmt.Sprintf("from its server, because its neighbours have not supplied it in %s", siteLimit))
	default:
		f.Note(f.whyNoCopy())
	}
	return f.download(ctx)
}

// copyOrClaim returns once the release has been copied, this node holds the only claim, or ctx ends.
func (f *fetch) copyOrClaim(ctx context.Context) (copied bool) {
	claimed := false
	for round := int64(0); ctx.Err() == nil; round++ {
		f.askAll(ctx)
		next := choose(f.site.NodeName(), f.standings, time.Now())
		if claimed && next == (choice{claim: true}) {
			return false
		}
		claimed = next.claim
		if claimed {
			f.site.setClaim(claim{f.IndexChecksum, round})
		} else {
			f.site.setClaim(claim{})
		}
		if next.copyFrom != "" && f.copyFrom(ctx, next.copyFrom) {
			return true
		} else if next.waitFor != "" {
			f.Note("waiting for " + next.waitFor + ", which gets it for this site")
			_ = retry.Sleep(ctx, askEvery) // The loop ends with ctx.
		}
	}
	return false
}

// whyNoCopy returns the note for a download. It is empty if no neighbour had the release or a claim.
func (f *fetch) whyNoCopy() (note string) {
	for _, n := range f.standings {
		if n.failure != nil {
			note = fmt.Sprintf("from its server, because the copy from %s failed: %s", n.name, text.Printable(n.failure.Error()))
		} else if n.last.Has || n.last.Claims {
			note = fmt.Sprintf("from its server, because %s has made no progress for %s", n.name, stallLimit)
		}
	}
	return note
}

// download flashes from the server. It keeps the claim through a short outage, because a neighbour that took over
// would fetch everything again.
func (f *fetch) download(ctx context.Context) error {
	var furthest int64
	var advanced time.Time
	for {
		err := f.Flash(ctx, Source{}, func(p image.Progress) {
			f.site.setClaim(claim{f.IndexChecksum, p.Done + p.Verified})
			if p.Done > furthest {
				furthest, advanced = p.Done, time.Now()
			}
		})
		outage := image.IsUnserved(err) && !retry.IsPermanent(err)
		if !outage || len(f.neighbours) == 0 || time.Since(advanced) >= outageLimit || retry.Sleep(ctx, outagePause) != nil {
			return err
		}
	}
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
