// Package pki owns a node's certificates and kubeconfigs: it lists them, renews them, and makes API clients from them.
package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/state"
)

// renewBefore is how long before its end a certificate is renewed.
const renewBefore = keys.Year / 3

// Certificate is one of the node's certificates.
type Certificate struct {
	// File is the PEM file or the kubeconfig that holds the certificate.
	File string
	*x509.Certificate
	pem []byte
}

// Name returns a short form of File, such as "etcd/peer.crt".
func (c Certificate) Name() string {
	switch c.File {
	case state.KubeletCert:
		return "kubelet"
	case state.ServingCert:
		return "kubelet-serving"
	}
	return strings.TrimPrefix(strings.TrimPrefix(c.File, paths.Kubernetes+"/"), "pki/")
}

// Certificates returns the node's certificates. It leaves out damaged ones, which kubeadm.Repair replaces.
func Certificates(root state.Root) (all []Certificate) {
	files := root.Glob(
		state.Kubeconfigs, state.PKIDir+"/*.crt", state.PKIDir+"/etcd/*.crt", state.KubeletCert, state.ServingCert)
	for _, file := range files {
		text, _ := os.ReadFile(file) // An unreadable file has no certificate, and must not hide the others.
		if isKubeconfig(file) {
			text = embeddedCertificate(text)
		}
		if parsed, err := keys.Certificate(text); err == nil {
			all = append(all, Certificate{root.Name(file), parsed, text})
		}
	}
	return all
}

func isKubeconfig(name string) bool { return path.Ext(name) == ".conf" }

// RenewDue renews the certificates that are due, and returns those that it renewed. One failure doesn't stop the rest.
func RenewDue(root state.Root, now time.Time) (renewed []Certificate, err error) {
	for _, cert := range due(Certificates(root), now) {
		if failure := Renew(root, cert, now, nil); failure != nil {
			err = errors.Join(err, failure)
		} else {
			renewed = append(renewed, cert)
		}
	}
	return renewed, err
}

// isKubeadmLeaf is false for the CAs, and for the kubelet's two certificates, which are renewed through the API.
func (c Certificate) isKubeadmLeaf() bool {
	return !c.IsCA && c.File != state.KubeletCert && c.File != state.ServingCert
}

// newestCA returns the time from which all CAs are valid.
func newestCA(all []Certificate) (start time.Time) {
	for _, cert := range all {
		if cert.IsCA && cert.NotBefore.After(start) {
			start = cert.NotBefore
		}
	}
	return start
}

// due selects those of kubeadm's certificates that end soon, and those that were signed while the clock ran ahead.
func due(all []Certificate, now time.Time) (selected []Certificate) {
	caIsValid := !now.Before(newestCA(all)) // No renewal makes a certificate valid before its CA.
	for _, cert := range all {
		endsSoon := cert.NotAfter.Sub(now) < renewBefore
		if cert.isKubeadmLeaf() && (endsSoon || now.Before(cert.NotBefore) && caIsValid) {
			selected = append(selected, cert)
		}
	}
	return selected
}

// Renew replaces a certificate with a copy that lasts a year from now. If edit is given, it may change the copy.
// The key stays the same, so one rename replaces the certificate.
func Renew(root state.Root, cert Certificate, now time.Time, edit func(*x509.Certificate)) error {
	if err := renew(root, cert, now, edit); err != nil {
		return fmt.Errorf("renewing %s: %w", cert.Name(), err)
	}
	return nil
}

func renew(root state.Root, cert Certificate, now time.Time, edit func(*x509.Certificate)) error {
	set, err := readKeys(root)
	if err != nil {
		return err
	}
	text, err := set.Renew(cert.pem, now, edit)
	if err != nil {
		return err
	}
	if !isKubeconfig(cert.File) {
		return durable.WriteFile(root.Path(cert.File), text, 0o644)
	}
	return EditKubeconfig(root, cert.File, func(kubeconfig *clientcmdapi.Config) {
		if user := currentUser(kubeconfig); user != nil {
			user.ClientCertificateData = text
		}
	})
}
