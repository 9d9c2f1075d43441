package adoption

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image"
)

// Node is what an owner can do with a node.
type Node interface {
	// Configure stores the config, or changes nothing. It may be called again with the same or other files.
	Configure(context.Context, []config.File) (warnings []string, err error)
	Progress() Progress
	// Finish ends the adoption for good. The owner has the kubeconfig by then.
	Finish() error
}

// Server lets the holder of the code, or of one of the owners' keys, adopt a node.
type Server struct {
	Name   string
	Code   Code
	Owners []image.PublicKey
	Node   Node

	refusals atomic.Int64
}

// Refusals counts the requests that had no valid proof. They aren't logged, or a stranger could fill the log.
func (s *Server) Refusals() int64 { return s.refusals.Load() }

// ServerTLS returns the settings of a Server's listener, with a new certificate that says nothing.
func ServerTLS() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	blank := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, public, private)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
	}, err
}

// authorize returns the node's own proof, if the client knows the code.
func (s *Server) authorize(r *http.Request) (ownProof []byte, err error) {
	binding, err := bindingOf(r.TLS)
	if err != nil {
		return nil, err
	}
	scheme, encoded, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	proof, _ := base64.StdEncoding.DecodeString(encoded) // What is left of a malformed proof is wrong.
	switch {
	case scheme == schemeCode && hmac.Equal(proof, s.Code.proof(ownerSide, binding)):
		return s.Code.proof(nodeSide, binding), nil
	case scheme == schemeCode:
		return nil, errors.New("the code is wrong; `ctl status` on the node's console shows it")
	case scheme != schemeKey:
		return nil, errors.New("the request has neither a code nor a signature")
	case len(s.Owners) == 0: // CheckSignature would accept anything.
		return nil, errors.New("the node has no owner's key; give the code on its console")
	case image.CheckSignature(signatureKind, binding, proof, s.Owners) != nil:
		return nil, errors.New("the key is not one of the node's spec.ownerKeys")
	}
	return nil, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Without a deadline, a client that never sends its body would hold the connection for good.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(callTimeout)) // Every real connection takes one.
	ownProof, err := s.authorize(r)
	if err != nil {
		s.refusals.Add(1)
		w.Header().Set("Connection", "close")
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	// The client notices an answer that is cut short, so the errors of Encode are dropped.
	switch answer := json.NewEncoder(w); r.Method + r.URL.Path {
	case http.MethodPost + helloPath:
		_ = answer.Encode(hello{Name: s.Name, Proof: ownProof})
	case http.MethodPost + configPath:
		var warnings []string
		if warnings, err = s.configure(w, r); err == nil {
			_ = answer.Encode(configAnswer{Warnings: warnings})
		}
	case http.MethodPost + progressPath:
		_ = answer.Encode(s.Node.Progress())
	case http.MethodPost + finishPath:
		err = s.Node.Finish()
	default:
		http.NotFound(w, r)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	}
}

func (s *Server) configure(w http.ResponseWriter, r *http.Request) (warnings []string, err error) {
	var request configRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxMessage)).Decode(&request); err != nil {
		return nil, fmt.Errorf("reading the config: %w", err)
	}
	if len(request.Files) > 2 {
		return nil, errors.New("a config is a YAML file, an env file or one of each")
	}
	return s.Node.Configure(r.Context(), request.configFiles())
}
