package fakeapi

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
)

type event struct {
	Type   watch.EventType            `json:"type"`
	Object *unstructured.Unstructured `json:"object"`
}

// stream is the body of a watch. Closing it ends the watch.
type stream struct {
	*io.PipeReader
	stop context.CancelFunc
}

func (s stream) Close() error {
	s.stop()
	return s.PipeReader.Close()
}

// watch needs the server's lock, which it doesn't keep.
func (s *Server) watch(r *http.Request, wanted request) io.ReadCloser {
	var pending []event
	seen, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion")) // None is 0.
	if r.URL.Query().Get("sendInitialEvents") == "true" {
		pending, seen = s.initialEvents(wanted), len(s.history)
	}
	ctx, stop := context.WithCancel(r.Context())
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.Close() })
	go func() {
		for ctx.Err() == nil {
			s.mu.Lock()
			for _, c := range s.history[seen:] {
				if wanted.selects(c.address, c.object) {
					pending = append(pending, event{c.event, c.object})
				}
			}
			seen = len(s.history)
			changed := s.changed
			s.mu.Unlock()
			for _, e := range pending {
				_ = json.NewEncoder(writer).Encode(e) // It fails only once the watch has ended.
			}
			pending = nil
			select {
			case <-ctx.Done():
			case <-changed:
			}
		}
	}()
	return stream{reader, stop}
}

// initialEvents lists the objects that exist, and then the bookmark that tells an informer that it has them all.
func (s *Server) initialEvents(wanted request) (events []event) {
	list := s.list(wanted)
	for i := range list.Items {
		events = append(events, event{watch.Added, &list.Items[i]})
	}
	end := new(unstructured.Unstructured)
	end.SetAPIVersion(wanted.kind.apiVersion)
	end.SetKind(wanted.kind.name)
	end.SetResourceVersion(list.GetResourceVersion())
	end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	return append(events, event{watch.Bookmark, end})
}
