package kubeadmtest

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/state"
)

// keepServingCertificate gives the kubelet a pair that the cluster's CA has not signed, if it has none.
func (k *kubelet) keepServingCertificate() error {
	if k.node.Root.Exists(state.ServingCert) {
		return nil
	}
	cert, key, err := must(keys.New()).Sign(keys.Node(flag(k.args, "hostname-override")), keys.Year)
	return errors.Join(err, k.node.write(state.ServingKey, key), k.node.write(state.ServingCert, cert))
}

// handleCSR adds to a write what the API server and the controller manager would: who has made the request, and the
// certificate for one that is approved.
func (n *Node) handleCSR(r *http.Request, clientCert []byte) {
	if r.Body == nil || !strings.Contains(r.URL.Path, "/certificatesigningrequests") {
		return
	}
	var csr kube.CSR
	if err := json.NewDecoder(r.Body).Decode(&csr); err != nil {
		panic(err)
	}
	if r.Method == http.MethodPost {
		user := must(keys.Certificate(clientCert)).Subject
		csr.Spec.Username, csr.Spec.Groups = user.CommonName, user.Organization
	} else if ca, err := n.loadPair("ca"); err == nil && csr.Status.Conditions[0].Type == certificatesv1.CertificateApproved {
		block, _ := pem.Decode(csr.Spec.Request)
		request := must(x509.ParseCertificateRequest(block.Bytes))
		signed := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
			Subject: request.Subject, DNSNames: request.DNSNames, IPAddresses: request.IPAddresses,
			NotBefore: time.Now().Add(-5 * time.Minute), NotAfter: time.Now().Add(keys.Year),
		}, ca.Leaf, request.PublicKey, ca.PrivateKey))
		csr.Status.Certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	}
	r.Body = io.NopCloser(bytes.NewReader(toJSON(csr)))
}
