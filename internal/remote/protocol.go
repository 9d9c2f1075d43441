// Package remote runs ctl's commands on a node for a workstation, over mutual TLS
// with the cluster's CA. It needs no API server.
package remote

import (
	"crypto/x509"
	"errors"
	"time"
)

// Port is the default port of remote control.
const Port = "10280"

// A client posts a command line as JSON to planPath, and gets a Plan. It then posts
// to runPath a multipart form: the command line again, and each file that is read.
// The answer is a stream of frames, as JSON.
const planPath, runPath = "/v1/plan", "/v1/run"

// Plan is a command line as the node will run it.
type Plan struct {
	Args []string `json:"args"`
	// Reads and Writes are the indexes of the Args that are files on the workstation.
	Reads  []int `json:"reads,omitempty"`
	Writes []int `json:"writes,omitempty"`
	// ForViewers is true if a user with the role view may run it. It stays on the node.
	ForViewers bool `json:"-"`
}

// frame is one message of a command's output, with one field set. Files come in the order of Plan.Writes, and only
// from a command that succeeded.
type frame struct {
	Stdout  []byte `json:"stdout,omitempty"`
	Stderr  []byte `json:"stderr,omitempty"`
	File    []byte `json:"file,omitempty"`
	FileEnd bool   `json:"fileEnd,omitempty"`
	Exit    *int   `json:"exit,omitempty"`
}

// verify returns the peer's certificate, if the CA has signed it for a client. It accepts one that isn't valid yet, so
// that a node whose clock is behind can be repaired.
func verify(chain []*x509.Certificate, ca []byte) (*x509.Certificate, error) {
	if len(chain) == 0 {
		return nil, errors.New("it has no certificate")
	}
	options := x509.VerifyOptions{
		Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, CurrentTime: time.Now(),
	}
	options.Roots.AppendCertsFromPEM(ca)
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	if options.CurrentTime.Before(chain[0].NotBefore) {
		options.CurrentTime = chain[0].NotBefore
	}
	_, err := chain[0].Verify(options)
	return chain[0], err
}
