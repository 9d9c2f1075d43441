// Package clustertls checks the client certificates of a cluster's CA, with which users and nodes know each other.
package clustertls

import (
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"time"
)

// Verify returns the peer's certificate, if the CA has signed it for a client. It accepts one that isn't valid yet, so
// that a node whose clock is behind can be repaired.
func Verify(chain []*x509.Certificate, ca []byte) (*x509.Certificate, error) {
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

// NodeName returns the name of the node that a certificate is for. A kubelet's certificate names no address.
func NodeName(cert *x509.Certificate) (string, error) {
	name, isNode := strings.CutPrefix(cert.Subject.CommonName, "system:node:")
	if !isNode || !slices.Contains(cert.Subject.Organization, "system:nodes") {
		return "", errors.New("its certificate is not a node's")
	}
	return name, nil
}
