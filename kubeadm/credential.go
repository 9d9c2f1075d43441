package kubeadm

import (
	"crypto/tls"
	"crypto/x509/pkix"
	"net"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/keys"
)

// WithPort gives an endpoint the API server's port, unless it has one.
func WithPort(endpoint string) string {
	if _, _, err := net.SplitHostPort(endpoint); err != nil {
		return net.JoinHostPort(endpoint, "6443")
	}
	return endpoint
}

// Admin returns a client of this control plane's own API server, with admin.conf's credential.
func (c Cluster) Admin() (*kube.Client, error) { return c.adminAt(c.Spec.APIServerAdvertiseAddress) }

func (c Cluster) adminAt(endpoint string) (*kube.Client, error) {
	config, err := kube.ReadKubeconfig(c.path(AdminKubeconfig))
	if err != nil {
		return nil, err
	}
	config.Host = "https://" + WithPort(endpoint)
	return kube.New(config)
}

// ClientAs returns a client of this control plane's own API server, with a new
// certificate. Its key is never written down, so it ends with the process and
// may be as long-lived as the CA.
func (c Cluster) ClientAs(user string, groups ...string) (*kube.Client, error) {
	config := &rest.Config{Host: "https://" + WithPort(c.Spec.APIServerAdvertiseAddress)}
	config.CAFile = c.path(caCert)
	var err error
	if config.CertData, config.KeyData, err = c.sign(pkix.Name{CommonName: user, Organization: groups}, 100*keys.Year); err != nil {
		return nil, err
	}
	return kube.New(config)
}

func (c Cluster) sign(subject pkix.Name, life time.Duration) (cert, key []byte, err error) {
	ca, err := c.keys()
	if err != nil {
		return nil, nil, err
	}
	return ca.Sign(subject, life)
}

// keys returns the files of the pki folder, or the config's until there are any.
func (c Cluster) keys() (keys.Set, error) {
	if !c.exists(caCert) && c.Spec.ClusterKeys != "" {
		return keys.Parse(c.Spec.ClusterKeys)
	}
	files, err := c.collect(pkiFiles...)
	set := keys.Set{}
	for name, data := range files {
		set[strings.TrimPrefix(name, pkiDir+"/")] = data
	}
	return set, err
}

// OwnCredential returns the cluster's CA, and a certificate of it in this node's name.
// A control plane signs a new one, which depends on no kubelet.
func (c Cluster) OwnCredential() (ca []byte, own tls.Certificate, err error) {
	set, err := c.keys()
	if err != nil {
		return nil, own, err
	} else if set["ca.key"] == nil {
		own, err = tls.LoadX509KeyPair(c.path(kubeletCert), c.path(kubeletCert))
		return set.CA(), own, err
	}
	cert, key, err := set.Sign(keys.Node(c.Spec.NodeName), 100*keys.Year)
	if err == nil {
		own, err = tls.X509KeyPair(cert, key)
	}
	return set.CA(), own, err
}
