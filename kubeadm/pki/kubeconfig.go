package pki

import (
	"errors"
	"reflect"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/state"
)

// Kubeconfig returns a kubeconfig with config's server, CA and credential.
func Kubeconfig(cluster string, config *rest.Config) clientcmdapi.Config {
	return KubeconfigOf(cluster+"-admin", cluster, config)
}

// KubeconfigOf is Kubeconfig with a name for the user.
func KubeconfigOf(user, cluster string, config *rest.Config) clientcmdapi.Config {
	return clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			cluster: {Server: config.Host, CertificateAuthorityData: config.CAData},
		},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{
			user: {Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData},
		},
		Contexts:       map[string]*clientcmdapi.Context{cluster: {Cluster: cluster, AuthInfo: user}},
		CurrentContext: cluster,
	}
}

// AgentKubeconfig returns admin.conf with a new certificate for keys.Agent, which lasts a day.
func AgentKubeconfig(root state.Root) ([]byte, error) {
	kubeconfig, err := clientcmd.LoadFromFile(root.Path(state.AdminKubeconfig))
	if err != nil {
		return nil, err
	}
	user := currentUser(kubeconfig)
	if user == nil {
		return nil, errors.New(state.AdminKubeconfig + " has no user")
	}
	*user = clientcmdapi.AuthInfo{}
	if user.ClientCertificateData, user.ClientKeyData, err = Sign(root, keys.Agent, 24*time.Hour); err != nil {
		return nil, err
	}
	return clientcmd.Write(*kubeconfig)
}

// EditKubeconfig durably changes one of the node's kubeconfigs. It writes nothing if change changes nothing.
func EditKubeconfig(root state.Root, name string, change func(*clientcmdapi.Config)) error {
	kubeconfig, err := clientcmd.LoadFromFile(root.Path(name))
	if err != nil {
		return err
	}
	before := kubeconfig.DeepCopy()
	change(kubeconfig)
	if reflect.DeepEqual(kubeconfig, before) {
		return nil
	}
	data, err := clientcmd.Write(*kubeconfig)
	if err != nil {
		return err
	}
	return durable.WriteFile(root.Path(name), data, 0o600)
}

func currentUser(kubeconfig *clientcmdapi.Config) *clientcmdapi.AuthInfo {
	if current := kubeconfig.Contexts[kubeconfig.CurrentContext]; current != nil {
		return kubeconfig.AuthInfos[current.AuthInfo]
	}
	return nil
}

func embeddedCertificate(text []byte) []byte {
	if kubeconfig, err := clientcmd.Load(text); err == nil && currentUser(kubeconfig) != nil {
		return currentUser(kubeconfig).ClientCertificateData
	}
	return nil
}
