package pki

import (
	"crypto/x509"
	"errors"
	"time"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/kubeadm/state"
)

// kubeadm makes each certificate valid from the present time. If the clock is fast and is corrected later, none is
// valid until that time comes again. So a node makes them valid since 1970.

// BackdateCAs is for the CAs of a new cluster, before any kubeconfig or other node has a copy of them.
func BackdateCAs(root state.Root) error {
	set, err := readKeys(root)
	for _, cert := range Certificates(root) {
		if err != nil || !cert.IsCA || cert.NotBefore.Unix() == 0 {
			continue
		}
		var text []byte
		if text, err = set.Backdate(cert.pem); err == nil {
			err = durable.WriteFile(root.Path(cert.File), text, 0o644)
		}
	}
	return err
}

// BackdateLeaves makes each of kubeadm's other certificates valid for as long as its CA has been.
func BackdateLeaves(root state.Root) (err error) {
	all := Certificates(root)
	start := newestCA(all)
	for _, cert := range all {
		if cert.isKubeadmLeaf() && cert.NotBefore.After(start) {
			keepEnd := func(next *x509.Certificate) { next.NotAfter = cert.NotAfter }
			err = errors.Join(err, Renew(root, cert, time.Now(), keepEnd))
		}
	}
	return err
}
