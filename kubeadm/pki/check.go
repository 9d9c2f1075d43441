package pki

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"path"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// CheckFile returns an error if data is not a whole certificate, key, kubeconfig or JSON, as the file's name says it is.
func CheckFile(name string, data []byte) (err error) {
	switch path.Ext(name) {
	case ".crt":
		_, err = cert.ParseCertsPEM(data)
	case ".key":
		_, err = keyutil.ParsePrivateKeyPEM(data)
	case ".pub":
		_, err = keyutil.ParsePublicKeysPEM(data)
	case ".json":
		err = json.Unmarshal(data, new(json.RawMessage))
	case ".conf":
		err = checkKubeconfig(data)
	}
	return err
}

func checkKubeconfig(data []byte) error {
	kubeconfig, err := clientcmd.Load(data)
	if err != nil {
		return err
	}
	user := currentUser(kubeconfig)
	if user == nil || kubeconfig.Clusters[kubeconfig.Contexts[kubeconfig.CurrentContext].Cluster] == nil {
		return errors.New("it lacks a cluster or a user")
	}
	if user.ClientKey == "" && user.Token == "" {
		_, err = tls.X509KeyPair(user.ClientCertificateData, user.ClientKeyData)
	}
	return err
}
