// Package keys owns what all control planes of a cluster share: three CAs and
// the service accounts' key. It also signs client certificates.
package keys

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// Year is how long kubeadm's certificates last. Its CAs last ten.
const Year = 365 * 24 * time.Hour

// Admin is the subject that kubeadm makes a cluster admin.
var Admin = pkix.Name{CommonName: "kubernetes-admin", Organization: []string{"kubeadm:cluster-admins"}}

// Agent is the subject of a control plane's own work. Its group needs no binding, so that people may delete Admin's.
var Agent = pkix.Name{CommonName: "monok8s:agent", Organization: []string{"system:masters"}}

// Node returns the subject of a node's kubelet.
func Node(name string) pkix.Name {
	return pkix.Name{CommonName: "system:node:" + name, Organization: []string{"system:nodes"}}
}

var (
	// authorities are the CAs' file names, without .crt and .key.
	authorities = []string{"ca", "etcd/ca", "front-proxy-ca"}
	// order is the order of the files in Set.Text.
	order = []string{
		"ca.crt", "ca.key", "etcd/ca.crt", "etcd/ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "sa.key",
	}
)

// Set maps a path in kubeadm's pki folder to the PEM text of that file.
type Set map[string][]byte

// New makes the keys of a new cluster.
func New() (Set, error) {
	s := Set{}
	for i, name := range []string{"kubernetes", "etcd-ca", "front-proxy-ca"} {
		// A node's clock may be years behind the workstation's.
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().Add(10 * Year),
			IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		}
		cert, key, err := issue(template, template, nil)
		if err != nil {
			return nil, err
		}
		s[authorities[i]+".crt"], s[authorities[i]+".key"] = cert, key
	}
	var err error
	if s["sa.key"], err = keyutil.MakeEllipticPrivateKeyPEM(); err != nil {
		return nil, err
	}
	return Parse(s.Text())
}

// Text returns the set as the value of spec.clusterKeys: the files one after another, in base64.
func (s Set) Text() string {
	var all []byte
	for _, name := range order {
		all = append(all, s[name]...)
	}
	return base64.StdEncoding.EncodeToString(all)
}

// Parse reads the result of Text, and derives sa.pub. Its errors never quote the text, which is secret.
func Parse(text string) (Set, error) {
	rest, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, errors.New("is not base64, or is cut short; copy it again, whole")
	}
	s := Set{}
	for _, name := range order {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return nil, fmt.Errorf("lacks %s; it is the base64 of %s, in that order", name, strings.Join(order, ", "))
		}
		s[name] = pem.EncodeToMemory(block)
	}
	for _, name := range authorities {
		if pair, err := tls.X509KeyPair(s[name+".crt"], s[name+".key"]); err != nil || !pair.Leaf.IsCA {
			return nil, fmt.Errorf("has no CA with its own key in the place of %s.crt and %[1]s.key", name)
		}
	}
	private, _ := keyutil.ParsePrivateKeyPEM(s["sa.key"]) // After an error, the check below fails.
	signer, ok := private.(crypto.Signer)
	if !ok {
		return nil, errors.New("has no private key in the place of sa.key")
	}
	public, err := x509.MarshalPKIXPublicKey(signer.Public())
	s["sa.pub"] = pem.EncodeToMemory(&pem.Block{Type: keyutil.PublicKeyBlockType, Bytes: public})
	return s, err
}

// CA returns the certificate of the cluster's own CA.
func (s Set) CA() []byte { return s["ca.crt"] }

// Sign returns a new client certificate and its key as PEM. The certificate expires no later than the CA.
func (s Set) Sign(subject pkix.Name, life time.Duration) (cert, key []byte, err error) {
	return s.sign(&x509.Certificate{Subject: subject, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}, life)
}

// SignServer is Sign for a server with a DNS name.
func (s Set) SignServer(name string, life time.Duration) (cert, key []byte, err error) {
	return s.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, life)
}

func (s Set) sign(template *x509.Certificate, life time.Duration) (cert, key []byte, err error) {
	ca, err := tls.X509KeyPair(s.CA(), s["ca.key"])
	if err != nil {
		return nil, nil, fmt.Errorf("reading the cluster's CA: %w", err)
	}
	template.NotBefore, template.NotAfter = ca.Leaf.NotBefore, time.Now().Add(min(life, time.Until(ca.Leaf.NotAfter)))
	template.KeyUsage = x509.KeyUsageDigitalSignature
	return issue(template, ca.Leaf, ca.PrivateKey)
}

// Renew returns a certificate like cert, for the same key, that lasts a year from now.
// The same CA signs it. If edit is given, it may change the certificate first.
func (s Set) Renew(cert []byte, now time.Time, edit func(*x509.Certificate)) ([]byte, error) {
	old, err := Certificate(cert)
	if err != nil {
		return nil, err
	}
	for _, name := range authorities {
		ca, err := tls.X509KeyPair(s[name+".crt"], s[name+".key"])
		if err != nil || old.CheckSignatureFrom(ca.Leaf) != nil {
			continue
		}
		template := &x509.Certificate{
			RawSubject: old.RawSubject, NotBefore: ca.Leaf.NotBefore, NotAfter: now.Add(Year),
			DNSNames: old.DNSNames, IPAddresses: old.IPAddresses,
			KeyUsage: old.KeyUsage, ExtKeyUsage: old.ExtKeyUsage, BasicConstraintsValid: true,
		}
		if edit != nil {
			edit(template)
		}
		der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, old.PublicKey, ca.PrivateKey)
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
	}
	return nil, errors.New("the node lacks the key of the CA that signed it")
}

// Backdate returns one of the set's CAs as valid since 1970. All else stays, so what it has signed stays valid, and
// its Hash is the same.
func (s Set) Backdate(ca []byte) ([]byte, error) {
	for _, name := range authorities {
		pair, err := tls.X509KeyPair(ca, s[name+".key"])
		if err != nil {
			continue
		}
		template := *pair.Leaf
		template.NotBefore = time.Unix(0, 0)
		der, err := x509.CreateCertificate(rand.Reader, &template, &template, template.PublicKey, pair.PrivateKey)
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
	}
	return nil, errors.New("the node lacks the CA's key")
}

// Certificate parses the first certificate in PEM text.
func Certificate(text []byte) (*x509.Certificate, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("the certificate is not PEM")
	}
	return x509.ParseCertificate(block.Bytes)
}

// issue makes a key and a certificate for it. If signer is nil, the certificate is self-signed.
func issue(template, parent *x509.Certificate, signer crypto.PrivateKey) (cert, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if signer == nil {
		signer = private
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, private.Public(), signer)
	if err != nil {
		return nil, nil, err
	}
	key, err = keyutil.MarshalPrivateKeyToPEM(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), key, err
}

// Hash returns a CA's discoveryTokenCACertHash.
func Hash(ca []byte) (string, error) {
	cert, err := Certificate(ca)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(cert.RawSubjectPublicKeyInfo)), nil
}
