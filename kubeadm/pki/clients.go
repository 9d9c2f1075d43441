package pki

import (
	"crypto/x509/pkix"

	"k8s.io/client-go/rest"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/state"
)

// Clients makes API clients from the node's credentials.
type Clients struct {
	Root state.Root
	// Address is that of the API server that Admin and As talk to. The port is optional.
	Address string
	Connect func(*rest.Config) (*kube.Client, error)
}

func (c Clients) host() string { return "https://" + state.WithPort(c.Address) }

// Admin returns a client that may do anything, whatever the cluster's bindings are.
func (c Clients) Admin() (*kube.Client, error) {
	return c.As(keys.Agent.CommonName, keys.Agent.Organization...)
}

// As returns a client with a new certificate for a user. The certificate's key stays in memory.
func (c Clients) As(user string, groups ...string) (*kube.Client, error) {
	cert, key, err := Sign(c.Root, pkix.Name{CommonName: user, Organization: groups}, InMemoryLifetime)
	if err != nil {
		return nil, err
	}
	credential := rest.TLSClientConfig{CAFile: c.Root.Path(state.CACert), CertData: cert, KeyData: key}
	return c.Connect(&rest.Config{Host: c.host(), TLSClientConfig: credential})
}

// Kubelet returns a client with the server and the credential in kubelet.conf.
func (c Clients) Kubelet() (*kube.Client, error) {
	config, err := kube.ReadKubeconfig(c.Root.Path(state.KubeletKubeconfig))
	if err != nil {
		return nil, err
	}
	return c.Connect(config)
}
