package adoption

import (
	"errors"
	"net/url"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"monok8s.io/monok8s/kubeadm/pki"
)

// AdminOf returns the credential of a kubeconfig that has it embedded.
func AdminOf(cluster string, kubeconfig []byte) (*Admin, error) {
	given, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	return &Admin{
		Cluster: cluster, Server: given.Host, CA: given.CAData, Certificate: given.CertData, Key: given.KeyData,
	}, nil
}

// Kubeconfig returns the file for kubectl.
func (a Admin) Kubeconfig() ([]byte, error) {
	server, err := url.Parse(a.Server)
	if err != nil || server.Scheme != "https" || printable(a.Cluster+a.Server) != a.Cluster+a.Server {
		return nil, errors.New("the node's kubeconfig has no https server, or a name that can't be printed")
	}
	return clientcmd.Write(pki.Kubeconfig(a.Cluster, &rest.Config{
		Host: a.Server, TLSClientConfig: rest.TLSClientConfig{CAData: a.CA, CertData: a.Certificate, KeyData: a.Key},
	}))
}
