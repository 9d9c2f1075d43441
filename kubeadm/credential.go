package kubeadm

import (
	"crypto/x509/pkix"
	"fmt"
	"net"
	"os"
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
	ca := keys.Set{}
	for _, name := range []string{"ca.crt", "ca.key"} {
		if ca[name], err = os.ReadFile(c.path(pkiDir + "/" + name)); err != nil {
			return nil, nil, fmt.Errorf("reading the cluster's CA: %w", err)
		}
	}
	return ca.Sign(subject, life)
}
