package pki

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"strings"
	"time"

	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/state"
)

// InMemoryLifetime is for a certificate whose key is never written down, and so ends with the process. Such a
// certificate lasts as long as its CA, so that no wrong clock can invalidate it.
const InMemoryLifetime = 100 * keys.Year

// WriteClusterKeys writes the CAs of spec.clusterKeys to the pki folder, where kubeadm uses them. It does nothing if
// clusterKeys is empty.
func WriteClusterKeys(root state.Root, clusterKeys string) error {
	if clusterKeys == "" {
		return nil
	}
	set, err := keys.Parse(clusterKeys)
	if err != nil {
		return fmt.Errorf("spec.clusterKeys: %w", err)
	}
	files := state.FileSet{}
	for name, data := range set {
		files[state.PKIDir+"/"+name] = data
	}
	return root.WriteFiles(files)
}

func readKeys(root state.Root) (keys.Set, error) {
	files, err := root.ReadFiles(state.PKIFiles...)
	set := keys.Set{}
	for name, data := range files {
		set[strings.TrimPrefix(name, state.PKIDir+"/")] = data
	}
	return set, err
}

// Sign returns a new client certificate and its key, signed by the cluster's CA. Only a control plane has the CA's key.
func Sign(root state.Root, subject pkix.Name, lifetime time.Duration) (cert, key []byte, err error) {
	set, err := readKeys(root)
	if err != nil {
		return nil, nil, err
	}
	return set.Sign(subject, lifetime)
}

// KubeletCredential returns the kubelet's current client certificate and key.
func KubeletCredential(root state.Root) (tls.Certificate, error) {
	return tls.LoadX509KeyPair(root.Path(state.KubeletCert), root.Path(state.KubeletCert))
}

// NodeCredential returns the cluster's CA and a certificate in the node's name. A control plane signs a new one, so
// it doesn't depend on its kubelet. Until the node has a pki folder, it uses clusterKeys, if the config has them.
func NodeCredential(root state.Root, clusterKeys, nodeName string) (ca []byte, own tls.Certificate, err error) {
	var set keys.Set
	if clusterKeys != "" && !root.Exists(state.CACert) {
		set, err = keys.Parse(clusterKeys)
	} else {
		set, err = readKeys(root)
	}
	if err != nil {
		return nil, own, err
	}
	if set["ca.key"] == nil {
		own, err = KubeletCredential(root)
		return set.CA(), own, err
	}
	cert, key, err := set.Sign(keys.Node(nodeName), InMemoryLifetime)
	if err == nil {
		own, err = tls.X509KeyPair(cert, key)
	}
	return set.CA(), own, err
}

// ExtensionServer returns the TLS settings of a server to which the API server passes requests. It has a new
// certificate for a DNS name, and admits only the API server's proxy.
func ExtensionServer(root state.Root, name string) (*tls.Config, error) {
	set, err := readKeys(root)
	if err != nil {
		return nil, err
	}
	cert, key, err := set.SignServer(name, InMemoryLifetime)
	if err != nil {
		return nil, err
	}
	own, err := tls.X509KeyPair(cert, key)
	proxies := x509.NewCertPool()
	proxies.AppendCertsFromPEM(set["front-proxy-ca.crt"])
	return &tls.Config{
		Certificates: []tls.Certificate{own}, ClientCAs: proxies, ClientAuth: tls.RequireAndVerifyClientCert,
		MinVersion: tls.VersionTLS13,
	}, err
}
