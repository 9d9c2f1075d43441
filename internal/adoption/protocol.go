// Package adoption is the protocol with which an owner gives a waiting node its config, and gets a kubeconfig.
//
// It is HTTP over TLS 1.3. The node has no certificate that anyone could check, so each side proves itself with a
// value that is bound to the TLS connection. A machine in the middle has two connections, and can't pass a proof from
// one to the other.
package adoption

import (
	"crypto/tls"
	"errors"

	"monok8s.io/monok8s/config"
)

// Port is the TCP port at which a node can be adopted.
const Port = 10281

// Each request is a POST. A connection starts with helloPath, so that the client can check the node before it sends
// anything else.
const (
	helloPath    = "/v1/hello"
	configPath   = "/v1/config"
	progressPath = "/v1/progress"
	finishPath   = "/v1/finish"
)

// The schemes of the Authorization header. The proof follows in base64.
const schemeCode, schemeKey = "Code", "Key"

// signatureKind keeps an owner's signature from passing for that of a release or a catalog.
const signatureKind = "adoption"

// maxMessage has room for two config files of the largest size, in base64.
const maxMessage = 3 << 20

type hello struct {
	Name string `json:"name"`
	// Proof shows that the node knows its code. Only a client that knows it too gets one.
	Proof []byte `json:"proof,omitempty"`
}

type configRequest struct {
	Files []file `json:"files"`
}

type file struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

type configAnswer struct {
	Warnings []string `json:"warnings,omitempty"`
}

// Progress is how far a node is with the config that it was given.
type Progress struct {
	// Pending says what the node still has to do. It is empty once the node has formed or joined its cluster.
	Pending string `json:"pending,omitempty"`
	// Node is the name that it has now.
	Node string `json:"node,omitempty"`
	// Admin is set by a control plane once nothing is pending.
	Admin *Admin `json:"admin,omitempty"`
}

// Admin is the content of a cluster admin's kubeconfig. The client writes the file itself, because one from an
// impostor could make kubectl run a program.
type Admin struct {
	Cluster     string `json:"cluster"`
	Server      string `json:"server"`
	CA          []byte `json:"ca"`
	Certificate []byte `json:"certificate"`
	Key         []byte `json:"key"`
}

func (r configRequest) configFiles() (files []config.File) {
	for _, f := range r.Files {
		files = append(files, config.File(f))
	}
	return files
}

// bindingOf returns a value that only the two ends of one connection have.
func bindingOf(state *tls.ConnectionState) ([]byte, error) {
	if state == nil {
		return nil, errors.New("the connection has no TLS")
	}
	return state.ExportKeyingMaterial("EXPORTER-monok8s-adoption-v1", nil, 32)
}
