package kubeadmtest

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

func pkiFile(name string) string { return state.PKIDir + "/" + name }

func (n *Node) loadPair(stem string) (tls.Certificate, error) {
	return tls.LoadX509KeyPair(n.Root.Path(pkiFile(stem+".crt")), n.Root.Path(pkiFile(stem+".key")))
}

// leaf is a certificate that one of the CAs signs. Both are named by the stems of their files.
type leaf struct {
	stem, ca string
	hosts    []string
}

// leaves lists the API server's certificate first.
func (k *invocation) leaves() []leaf {
	own := []string{k.NodeRegistration.Name, k.LocalAPIEndpoint.AdvertiseAddress}
	member := append([]string{"localhost", "127.0.0.1"}, own...)
	server := append(append([]string{"kubernetes", hostOf(k.endpoint())}, own...), k.APIServer.CertSANs...)
	return []leaf{
		{"apiserver", "ca", server},
		{"apiserver-kubelet-client", "ca", nil},
		{"front-proxy-client", "front-proxy-ca", nil},
		{"apiserver-etcd-client", "etcd/ca", nil},
		{"etcd/healthcheck-client", "etcd/ca", nil},
		{"etcd/server", "etcd/ca", member},
		{"etcd/peer", "etcd/ca", member},
	}
}

// writeCertificates keeps the CAs that are there.
func (k *invocation) writeCertificates() (err error) {
	if !k.node.Root.Exists(state.CACert) {
		set := must(keys.New())
		for name, data := range set {
			if stem, isCA := strings.CutSuffix(name, ".crt"); isCA {
				data = validFromNow(must(tls.X509KeyPair(data, set[stem+".key"])))
			}
			err = errors.Join(err, k.node.write(pkiFile(name), data))
		}
	}
	return errors.Join(err, k.writeLeaves(k.leaves()))
}

// validFromNow returns a CA as kubeadm would have made it.
func validFromNow(ca tls.Certificate) []byte {
	ca.Leaf.NotBefore = time.Now().Add(-5 * time.Minute)
	der := must(x509.CreateCertificate(rand.Reader, ca.Leaf, ca.Leaf, ca.Leaf.PublicKey, ca.PrivateKey))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// writeLeaves keeps a certificate that is there, and fails on a damaged one.
func (k *invocation) writeLeaves(leaves []leaf) error {
	for _, l := range leaves {
		if k.node.Root.Exists(pkiFile(l.stem + ".crt")) {
			if _, err := k.node.loadPair(l.stem); err != nil {
				return fmt.Errorf("%s: %w", l.stem, err)
			}
			continue
		}
		ca, err := k.node.loadPair(l.ca)
		if err != nil {
			return err
		}
		cert, key := l.sign(ca)
		err = errors.Join(k.node.write(pkiFile(l.stem+".key"), key), k.node.write(pkiFile(l.stem+".crt"), cert))
		if err != nil {
			return err
		}
	}
	return nil
}

func (l leaf) sign(ca tls.Certificate) (cert, key []byte) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: l.stem},
		NotBefore: time.Now().Add(-5 * time.Minute), NotAfter: time.Now().Add(keys.Year),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range l.hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	der := must(x509.CreateCertificate(rand.Reader, template, ca.Leaf, private.Public(), ca.PrivateKey))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), must(keyutil.MarshalPrivateKeyToPEM(private))
}

func (k *invocation) localEndpoint() string {
	return "https://" + state.WithPort(k.LocalAPIEndpoint.AdvertiseAddress)
}

func (k *invocation) endpoint() string {
	if k.ControlPlaneEndpoint == "" {
		return k.localEndpoint()
	}
	return "https://" + state.WithPort(k.ControlPlaneEndpoint)
}

// writeKubeconfigs gives the admins the cluster's endpoint, and the others the node's own API server.
func (k *invocation) writeKubeconfigs(names ...string) (err error) {
	for _, name := range names {
		config, subject := &rest.Config{Host: k.localEndpoint()}, pkix.Name{CommonName: "system:kube-" + name}
		switch name {
		case "admin", "super-admin":
			config.Host, subject = k.endpoint(), keys.Admin
		case "kubelet":
			subject = keys.Node(k.NodeRegistration.Name)
		}
		config.CAData = k.node.read(state.CACert)
		if config.CertData, config.KeyData, err = pki.Sign(k.node.Root, subject, keys.Year); err != nil {
			return err
		}
		if err := k.node.write(paths.Kubernetes+"/"+name+".conf", kubeconfigText(config)); err != nil {
			return err
		}
	}
	return nil
}

func kubeconfigText(config *rest.Config) []byte {
	return must(clientcmd.Write(pki.Kubeconfig("kubernetes", config)))
}

// writeBootstrapFiles gives a worker's kubelet the credential with which the node found its cluster.
func (k *invocation) writeBootstrapFiles() error {
	config, err := kube.ReadKubeconfig(k.Discovery.File.KubeConfigPath)
	if err != nil {
		return err
	}
	return errors.Join(
		k.node.write(state.CACert, config.CAData), k.node.write(state.BootstrapKubeconfig, kubeconfigText(config)))
}

// reachWith returns the node whose API server answers the user of a kubeconfig.
func (n *Node) reachWith(kubeconfig string) (*Node, error) {
	config, err := kube.ReadKubeconfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	return n.cluster.reach(config)
}

func (k *invocation) reachAsAdmin() error {
	_, err := k.node.reachWith(cmp.Or(k.kubeconfig, k.node.Root.Path(state.AdminKubeconfig)))
	return err
}
