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
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"
)

// certificateLife is kubeadm's.
const certificateLife = 365 * 24 * time.Hour

// Credential signs a client certificate for user with the cluster's CA. Its key
// is never written down, so it ends with the process and may be as long-lived
// as the CA.
func (c Cluster) Credential(user string) (*rest.Config, error) {
	admin, err := clientcmd.BuildConfigFromFlags("", c.path(AdminKubeconfig))
	if err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(admin)
	config.CertData, config.KeyData, err = c.sign(pkix.Name{CommonName: user}, 100*certificateLife)
	return config, err
}

// sign returns a client's certificate and key as PEM. It doesn't outlive the CA.
func (c Cluster) sign(subject pkix.Name, life time.Duration) (cert, key []byte, err error) {
	ca, err := tls.LoadX509KeyPair(c.path(caCert), c.path(pkiDir+"/ca.key"))
	if err != nil {
		return nil, nil, fmt.Errorf("reading the cluster's CA: %w", err)
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     subject,
		NotBefore:   ca.Leaf.NotBefore,
		NotAfter:    time.Now().Add(min(life, time.Until(ca.Leaf.NotAfter))),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca.Leaf, private.Public(), ca.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	key, err = keyutil.MarshalPrivateKeyToPEM(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), key, err
}
