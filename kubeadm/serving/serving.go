// Package serving gets the kubelet a serving certificate from the cluster's CA, and decides which node may have one.
//
// The kubelet can ask for one itself, but then serves nothing until it has it. So it starts with one that it signs
// itself, and the agent replaces that file. The kubelet reads the new one at once.
package serving

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/state"
)

// NamePrefix starts the name of each request that an agent makes. Other requests are left to the user's own approver.
const NamePrefix = "monok8s-serving-"

var usages = []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth}

// ErrPending means that a request has had no answer yet.
var ErrPending = errors.New("no control plane has signed it yet")

// Certificate is a kubelet's serving certificate.
type Certificate struct {
	Root      state.Root
	Node      string
	Addresses []net.IP
}

func (c Certificate) load() (tls.Certificate, error) {
	return tls.LoadX509KeyPair(c.Root.Path(state.ServingCert), c.Root.Path(state.ServingKey))
}

// Due reports whether the kubelet needs another. It is false if the kubelet has no such file, which kubeletPatch can
// bring about.
func (c Certificate) Due(now time.Time) bool {
	pair, err := c.load()
	if err != nil {
		return false
	}
	leaf := pair.Leaf
	twoThirds := leaf.NotBefore.Add(leaf.NotAfter.Sub(leaf.NotBefore) / 3 * 2)
	// A certificate that an address change has renewed is valid since 1970.
	if now.After(twoThirds) && leaf.NotAfter.Sub(now) < keys.Year/3 {
		return true
	}
	ca, _ := os.ReadFile(c.Root.Path(state.CACert)) // Without the CA, nothing verifies.
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	_, err = leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: c.Node, CurrentTime: now})
	return err != nil || !slices.EqualFunc(leaf.IPAddresses, c.Addresses, net.IP.Equal)
}

// Request asks the cluster to sign the kubelet's present key, and returns the name of the request.
func (c Certificate) Request(ctx context.Context, own *kube.Client) (name string, err error) {
	pair, err := c.load()
	if err != nil {
		return "", err
	}
	request, err := cert.MakeCSR(pair.PrivateKey, new(keys.Node(c.Node)), []string{c.Node}, c.Addresses)
	if err != nil {
		return "", err
	}
	made, err := own.CSRs().Create(ctx, &kube.CSR{
		ObjectMeta: metav1.ObjectMeta{GenerateName: NamePrefix},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: certificatesv1.KubeletServingSignerName, Usages: usages,
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return made.Name, nil
}

// Collect installs the certificate that a request has been answered with. Until then it returns ErrPending.
func (c Certificate) Collect(ctx context.Context, own *kube.Client, name string) error {
	request, err := own.CSRs().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range request.Status.Conditions {
		if condition.Type == certificatesv1.CertificateDenied || condition.Type == certificatesv1.CertificateFailed {
			return fmt.Errorf("the request %s was refused: %s", name, condition.Message)
		}
	}
	signed := request.Status.Certificate
	if len(signed) == 0 {
		return ErrPending
	}
	key, err := os.ReadFile(c.Root.Path(state.ServingKey))
	if err != nil {
		return err
	}
	if _, err := tls.X509KeyPair(signed, key); err != nil {
		return fmt.Errorf("the answer to %s is not for the kubelet's key: %w", name, err)
	}
	// The kubelet doesn't sync its key.
	if err := durable.Sync(c.Root.Path(state.ServingKey)); err != nil {
		return err
	}
	return durable.WriteFile(c.Root.Path(state.ServingCert), signed, 0o644)
}
