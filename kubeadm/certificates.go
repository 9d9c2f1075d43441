package kubeadm

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/keys"
)

// renewAt is how much of its year a certificate has left when it is renewed.
const renewAt = keys.Year / 3

// Certificate is one of the node's.
type Certificate struct {
	// File is where it is, by itself or in a kubeconfig.
	File string
	*x509.Certificate
	text []byte
}

// Name is the file's, made short.
func (c Certificate) Name() string {
	if c.File == kubeletCert {
		return "kubelet"
	}
	return strings.TrimPrefix(strings.TrimPrefix(c.File, paths.Kubernetes+"/"), "pki/")
}

// Certificates returns those that can be read. Repair sees to the others.
func (c Cluster) Certificates() (all []Certificate) {
	for _, file := range c.glob(paths.Kubernetes+"/*.conf", pkiDir+"/*.crt", pkiDir+"/etcd/*.crt", kubeletCert) {
		name := path.Join("/", strings.TrimPrefix(file, path.Clean(c.Root)))
		text, _ := os.ReadFile(file) // It then has no certificate, and must not hide the rest.
		if path.Ext(name) == ".conf" {
			text = embeddedCertificate(text)
		}
		if parsed, err := keys.Certificate(text); err == nil {
			all = append(all, Certificate{name, parsed, text})
		}
	}
	return all
}

func embeddedCertificate(text []byte) []byte {
	if kubeconfig, err := clientcmd.Load(text); err == nil && kubeconfig.Contexts[kubeconfig.CurrentContext] != nil {
		if user := kubeconfig.AuthInfos[kubeconfig.Contexts[kubeconfig.CurrentContext].AuthInfo]; user != nil {
			return user.ClientCertificateData
		}
	}
	return nil
}

// due is also true for one that was signed under a clock that ran ahead. The kubelet renews its own.
func (c Certificate) due(now time.Time, notBefore time.Time) bool {
	return !c.IsCA && c.File != kubeletCert && (c.NotAfter.Sub(now) < renewAt || now.Before(c.NotBefore) && !now.Before(notBefore))
}

// RenewCertificates renews a control plane's that are due, and returns their names. Each
// keeps its key, so one rename replaces it. Servers read theirs again by themselves;
// the two pods with one in a kubeconfig are stopped, as for Repair.
func (c Cluster) RenewCertificates(ctx context.Context, now time.Time) (renewed []string, err error) {
	all := c.Certificates()
	var formed time.Time // No renewal makes a certificate valid before its CA.
	for _, cert := range all {
		if cert.IsCA && cert.NotBefore.After(formed) {
			formed = cert.NotBefore
		}
	}
	for _, cert := range all {
		if c.IsWorker() || !cert.due(now, formed) {
			continue
		}
		if failure := c.Renew(cert, now, nil); failure != nil {
			err = errors.Join(err, failure)
			continue
		}
		renewed = append(renewed, cert.Name())
		if pod := "kube-" + strings.TrimSuffix(cert.Name(), ".conf"); slices.Contains(StaticPods, pod) {
			err = errors.Join(err, c.StopPod(ctx, pod))
		}
	}
	return renewed, err
}

// Renew replaces one with a copy that lasts a year from now. edit, if given, may change that.
func (c Cluster) Renew(cert Certificate, now time.Time, edit func(*x509.Certificate)) error {
	set, err := c.keys()
	if err != nil {
		return err
	}
	text, err := set.Renew(cert.text, now, edit)
	if err == nil && path.Ext(cert.File) == ".conf" {
		err = c.editKubeconfig(cert.File, func(kubeconfig *clientcmdapi.Config) {
			kubeconfig.AuthInfos[kubeconfig.Contexts[kubeconfig.CurrentContext].AuthInfo].ClientCertificateData = text
		})
	} else if err == nil {
		err = durable.WriteFile(c.path(cert.File), text, 0o644)
	}
	if err != nil {
		return fmt.Errorf("renewing %s: %w", cert.Name(), err)
	}
	return nil
}
