// Package fakeapi is a Kubernetes API server in memory, for unit tests. It opens no socket, so it works under
// testing/synctest. It stores, lists, patches and watches objects. It has no validation, admission or RBAC: the API
// tier tests those on a real server.
package fakeapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"monok8s.io/monok8s/internal/kube"
)

// Server holds the objects of one cluster. It is safe for concurrent use.
type Server struct {
	mu      sync.Mutex
	objects map[address]*unstructured.Unstructured
	// history has every change. An object's resource version is its position here, counted from 1.
	history []change
	changed chan struct{} // is closed and replaced at each change
	fail    func(*http.Request) error
	writes  []string
}

// New returns a server with no objects.
func New() *Server {
	return &Server{objects: map[address]*unstructured.Unstructured{}, changed: make(chan struct{})}
}

// Connect stands in for kube.New. It keeps only the config's host and token, which Fail can look at.
func (s *Server) Connect(config *rest.Config) (*kube.Client, error) {
	return kube.New(&rest.Config{Host: config.Host, BearerToken: config.BearerToken, Transport: s, QPS: -1})
}

// Client returns a client for the test's own requests.
func (s *Server) Client() *kube.Client {
	client, err := s.Connect(&rest.Config{Host: "https://api.test"})
	if err != nil {
		panic(err)
	}
	return client
}

// Put creates or replaces an object, with its status. Fail doesn't apply to it, and Writes doesn't list it.
func (s *Server) Put(object runtime.Object) {
	kind := kindOf(object)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		panic(err)
	}
	stored := &unstructured.Unstructured{Object: fields}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(address{kind, stored.GetNamespace(), stored.GetName()}, stored)
}

// Fail has the server ask check before each request. An error from k8s.io/apimachinery/pkg/api/errors becomes the
// server's answer, and any other error is a failure to connect. Fail(nil) ends that.
func (s *Server) Fail(check func(*http.Request) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fail = check
}

// Writes returns the method and path of each request other than a GET, since the last call.
func (s *Server) Writes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes := slices.Clone(s.writes)
	s.writes = nil
	return writes
}

// RoundTrip answers one request.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	fail := s.fail
	s.mu.Unlock()
	err := r.Context().Err()
	if err == nil && fail != nil {
		err = fail(r)
	}
	var body io.ReadCloser
	if err == nil {
		body, err = s.answer(r)
	}
	code := http.StatusOK
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status := refusal.Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		code = int(status.Code)
		body, err = encode(status)
	}
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {"application/json"}}
	return &http.Response{StatusCode: code, Header: header, Body: body, Request: r}, nil
}

func (s *Server) answer(r *http.Request) (io.ReadCloser, error) {
	if r.URL.Path == "/readyz" {
		return io.NopCloser(bytes.NewReader([]byte("ok"))), nil
	}
	if served := discover(r.URL.Path); served != nil {
		return encode(served)
	}
	request, err := parse(r)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case r.Method != http.MethodGet:
		s.writes = append(s.writes, r.Method+" "+r.URL.Path)
		written, err := s.write(r.Method, request)
		if err != nil {
			return nil, err
		}
		return encode(written)
	case r.URL.Query().Get("watch") == "true":
		return s.watch(r, request), nil
	case request.name == "":
		return encode(s.list(request))
	case s.objects[request.address] == nil:
		return nil, request.notFound()
	}
	return encode(s.objects[request.address])
}

func encode[T any](value T) (io.ReadCloser, error) {
	data, err := json.Marshal(value)
	return io.NopCloser(bytes.NewReader(data)), err
}

// change is one entry of the server's history.
type change struct {
	address
	event  watch.EventType
	object *unstructured.Unstructured
}
