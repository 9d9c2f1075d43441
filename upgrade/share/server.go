package share

import (
	"encoding/json"
	"io"
	"net/http"
	"time"
)

// A neighbour gets releasesPath and an index checksum for an answer. With contentPath after that, it gets the release
// as an image.Unpacked, with range requests.
const releasesPath, contentPath = "/v1/releases/", "/content"

// answer is what a node says about one release.
type answer struct {
	Has    bool `json:"has,omitempty"`
	Claims bool `json:"claims,omitempty"`
	// Progress keeps changing while the node is at work on its claim.
	Progress int64 `json:"progress,omitempty"`
}

// Handler serves the neighbours, behind a listener with ServerTLS.
func (s *Site) Handler() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+releasesPath+"{index}", s.serveAnswer)
	routes.HandleFunc("GET "+releasesPath+"{index}"+contentPath, s.serveContent)
	return routes
}

func (s *Site) slotWith(indexChecksum string) (Slot, bool) {
	for _, slot := range s.Slots() {
		if slot.Release.IndexChecksum == indexChecksum {
			return slot, true
		}
	}
	return Slot{}, false
}

func (s *Site) serveAnswer(w http.ResponseWriter, r *http.Request) {
	var a answer
	// The claim is read first, because it ends only once the slot has the release.
	if _, own := s.state(); own.indexChecksum == r.PathValue("index") {
		a.Claims, a.Progress = true, own.progress
	}
	_, a.Has = s.slotWith(r.PathValue("index"))
	_ = json.NewEncoder(w).Encode(a) // The neighbour notices an answer that is cut short.
}

func (s *Site) serveContent(w http.ResponseWriter, r *http.Request) {
	slot, found := s.slotWith(r.PathValue("index"))
	if !found {
		http.NotFound(w, r)
		return
	}
	content, err := slot.Release.Open(r.Context(), slot.Path, slot.Offset)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer content.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(content, 0, slot.Release.Size()))
}
