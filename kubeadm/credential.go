package kubeadm

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"
)

// Credential signs a client certificate for user with the cluster's CA. Its key
// is never written down, so it ends with the process and may be as long-lived
// as the CA.
func (c Cluster) Credential(user string) (*rest.Config, error) {
	ca, err := tls.LoadX509KeyPair(c.path(pkiDir+"/ca.crt"), c.path(pkiDir+"/ca.key"))
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's CA: %w", err)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	cert, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: user},
		NotBefore:   ca.Leaf.NotBefore,
		NotAfter:    ca.Leaf.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return nil, err
	}
	admin, err := clientcmd.BuildConfigFromFlags("", c.path(AdminKubeconfig))
	if err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(admin)
	config.CertData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	config.KeyData, err = keyutil.MarshalPrivateKeyToPEM(key)
	return config, err
}
