package serving

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/keys"
)

func nodeAt(name, address string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}},
	}
}

func TestANodeGetsACertificateOnlyForWhatItOwns(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	for name, c := range map[string]struct {
		node, lists, asks, subject, user string
		moreNames                        []string
		controlPlane, forClients         bool
		want                             string
	}{
		"its own":                  {},
		"an address that it lacks": {asks: "192.0.2.50", want: "192.0.2.50: the Node doesn't have it"},
		"another Node's address":   {lists: "192.0.2.13", want: "the Node other has that too"},
		"the virtual IP":           {lists: "192.0.2.100", want: "that is the API server's"},
		"a Service's address":      {lists: "10.96.0.10", want: "that is a Service's"},
		"loopback":                 {lists: "127.0.0.1", want: "that is every machine's"},
		"the API server's name":    {node: "kubernetes.default", want: "that is the API server's"},
		"a second name":            {moreNames: []string{"shop.example.com"}, want: "asks for more"},
		"another node's subject":   {subject: "other", want: "asks for more"},
		"a client's certificate":   {forClients: true, want: "asks for more"},
		"for a user":               {user: "alice", want: `"alice" is not a node`},
		"a control plane, for an address of the API server": {lists: "192.0.2.100", controlPlane: true},
	} {
		t.Run(name, func(t *testing.T) {
			node := nodeAt(cmp.Or(c.node, "edge"), cmp.Or(c.lists, "192.0.2.12"))
			if c.controlPlane {
				node.Labels = map[string]string{kube.LabelControlPlane: ""}
			}
			asks := net.ParseIP(cmp.Or(c.asks, node.Status.Addresses[0].Address))
			request, err := cert.MakeCSR(key, new(keys.Node(cmp.Or(c.subject, node.Name))),
				append([]string{node.Name}, c.moreNames...), []net.IP{asks})
			require.NoError(t, err)
			csr := &kube.CSR{Spec: certificatesv1.CertificateSigningRequestSpec{
				Request: request, Usages: usages, Username: cmp.Or(c.user, "system:node:"+node.Name),
				Groups: []string{"system:nodes"},
			}}
			if c.forClients {
				csr.Spec.Usages = []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth}
			}
			err = Cluster{
				Nodes: []*corev1.Node{node, nodeAt("other", "192.0.2.13")},
				APIServer: &x509.Certificate{
					DNSNames: []string{"kubernetes.default"}, IPAddresses: []net.IP{net.ParseIP("192.0.2.100")},
				},
				Subnets: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")},
			}.Check(csr)
			if c.want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.want)
			}
		})
	}
}

// A request that passes has nothing but the worker's own name and address.
func FuzzCheck(f *testing.F) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(f, err)
	for _, address := range []string{"192.0.2.12", "192.0.2.13"} {
		text, err := cert.MakeCSR(key, new(keys.Node("edge")), []string{"edge"}, []net.IP{net.ParseIP(address)})
		require.NoError(f, err)
		block, _ := pem.Decode(text)
		f.Add(block.Bytes)
	}
	cluster := Cluster{
		Nodes: []*corev1.Node{nodeAt("edge", "192.0.2.12"), nodeAt("other", "192.0.2.13")}, APIServer: new(x509.Certificate),
	}
	f.Fuzz(func(t *testing.T, der []byte) {
		err := cluster.Check(&kube.CSR{Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
			Usages:  usages, Username: "system:node:edge", Groups: []string{"system:nodes"},
		}})
		if err != nil {
			return
		}
		request, err := x509.ParseCertificateRequest(der)
		require.NoError(t, err)
		require.Equal(t, "system:node:edge", request.Subject.CommonName)
		require.Equal(t, []string{"system:nodes"}, request.Subject.Organization)
		require.Equal(t, []string{"edge"}, request.DNSNames)
		for _, ip := range request.IPAddresses {
			require.Equal(t, "192.0.2.12", ip.String())
		}
	})
}
