// Package share lets the nodes of one site share a release, so that it crosses their uplink once. One node downloads it,
// and the others copy it from that node's slot. A copy needs no trust, as it is checked like any download.
package share

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/clustertls"
	"monok8s.io/monok8s/internal/retry"
)

// Port is the TCP port at which a node serves its neighbours.
const Port = 10284

// Neighbour is another node of the cluster, at the same site.
type Neighbour struct {
	Name string
	// Address has a host and a port.
	Address string
}

// Slot is a slot that holds a whole release.
type Slot struct {
	Release image.Unpacked
	Path    string
	Offset  int64
}

// Site is one node's part in the sharing.
type Site struct {
	NodeName func() string
	// Credential returns the cluster's CA, and the node's certificate that it has signed.
	Credential func() (ca []byte, own tls.Certificate, err error)
	Dial       func(ctx context.Context, network, address string) (net.Conn, error)
	// Slots returns what this node has to share.
	Slots func() []Slot

	mu         sync.Mutex
	neighbours []Neighbour
	// listed is true once SetNeighbours has been called.
	listed bool
	claim  claim
}

// claim tells the neighbours that this node is downloading a release for them, or is about to.
type claim struct {
	indexChecksum string
	progress      int64
}

// SetNeighbours sets the nodes that may copy from this one. Only the first of them are asked for a release.
func (s *Site) SetNeighbours(neighbours []Neighbour) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.neighbours, s.listed = neighbours, true
}

// awaitNeighbours returns the neighbours. After a restart, a download may go on before they have been listed.
func (s *Site) awaitNeighbours(ctx context.Context) []Neighbour {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	for {
		s.mu.Lock()
		neighbours, listed := s.neighbours, s.listed
		s.mu.Unlock()
		if listed || retry.Sleep(ctx, 100*time.Millisecond) != nil {
			return neighbours
		}
	}
}

func (s *Site) setClaim(c claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claim = c
}

func (s *Site) state() ([]Neighbour, claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.neighbours, s.claim
}

// ServerTLS returns the settings of the listener, which admits only the neighbours.
func (s *Site) ServerTLS() *tls.Config {
	return s.tlsConfig(func(name string) bool {
		neighbours, _ := s.state()
		return slices.ContainsFunc(neighbours, func(n Neighbour) bool { return n.Name == name })
	})
}

// clientFor returns a client that talks only to that neighbour, and never through a proxy.
func (s *Site) clientFor(n Neighbour) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			DialContext: s.Dial, TLSClientConfig: s.tlsConfig(func(name string) bool { return name == n.Name }),
			// A handshake outlives its request, so each question to a frozen neighbour would leave a connection open.
			TLSHandshakeTimeout: 2 * askTimeout,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// tlsConfig serves both ends of a connection. Each has a node's certificate, which names no address.
func (s *Site) tlsConfig(expected func(name string) bool) *tls.Config {
	own := func() (*tls.Certificate, error) {
		_, own, err := s.Credential()
		return &own, err
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own() },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own() },
		InsecureSkipVerify:   true, // VerifyConnection does that.
		VerifyConnection: func(state tls.ConnectionState) error {
			ca, _, err := s.Credential()
			if err != nil {
				return err
			}
			cert, err := clustertls.Verify(state.PeerCertificates, ca)
			if err != nil {
				return err
			}
			name, err := clustertls.NodeName(cert)
			if err == nil && !expected(name) {
				err = fmt.Errorf("the node %q is not expected here", name)
			}
			return err
		},
	}
}
