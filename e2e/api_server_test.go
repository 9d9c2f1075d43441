//go:build e2e

package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	kubeconfig "k8s.io/client-go/tools/clientcmd/api"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/rootfs/payload"
)

const (
	apiMinor   = "1.36"
	apiTimeout = 3 * time.Minute
)

// apiCluster is etcd and kube-apiserver, with monok8s' manifests applied.
type apiCluster struct {
	t                *testing.T
	dir, bin         string
	address, etcdURL string
	ca               *x509.Certificate
	caKey            *ecdsa.PrivateKey
	admin            apiUser
	stopServer       func()
}

// apiUser is the holder of one client certificate.
type apiUser struct {
	*kube.Client
	kubectlPath, kubeconfig string
}

func apiStart(t *testing.T) *apiCluster {
	builder := payload.Builder{Source: "..", Log: os.Stderr}
	kubernetes, err := builder.Kubernetes(t.Context(), apiMinor)
	require.NoError(t, err)
	etcd, err := builder.Etcd(t.Context(), apiMinor)
	require.NoError(t, err)

	addresses := apiFreeAddresses(t, 3)
	c := &apiCluster{
		t: t, dir: t.TempDir(), bin: filepath.Dir(kubernetes), address: addresses[0], etcdURL: "http://" + addresses[1],
	}
	c.issue("ca", &x509.Certificate{
		Subject: pkix.Name{CommonName: "ca"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	c.issue("server", &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	c.admin = c.user("admin", "system:masters")
	peer := "http://" + addresses[2]
	c.run(etcd, "--data-dir="+c.file("etcd"), "--unsafe-no-fsync", "--listen-client-urls="+c.etcdURL,
		"--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	c.startServer()
	require.NoError(t, c.admin.Apply(t.Context(), v1alpha1.Manifests()))
	return c
}

func (c *apiCluster) startServer() {
	host, port, _ := strings.Cut(c.address, ":")
	c.stopServer = c.run(filepath.Join(c.bin, "kube-apiserver"),
		"--etcd-servers="+c.etcdURL, "--bind-address="+host, "--advertise-address="+host, "--secure-port="+port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file="+c.file("server.crt"), "--tls-private-key-file="+c.file("server.key"),
		"--client-ca-file="+c.file("ca.crt"),
		"--service-account-issuer=https://"+c.address, "--service-account-key-file="+c.file("server.key"),
		"--service-account-signing-key-file="+c.file("server.key"),
		"--enable-bootstrap-token-auth", "--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement")
	apiWait(c.t, func(ctx context.Context) error {
		_, err := c.admin.Get(ctx, "/readyz")
		return err
	})
}

// run starts a server, which lives until stop is called or the test ends.
func (c *apiCluster) run(path string, args ...string) (stop func()) {
	stop = apiBackground(func(ctx context.Context) {
		if _, err := command.Run(ctx, path, args...); ctx.Err() == nil {
			c.t.Errorf("a server ended by itself: %v", err)
		}
	})
	c.t.Cleanup(stop)
	return stop
}

func apiBackground(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		work(ctx)
	}()
	return func() {
		cancel()
		<-ended
	}
}

func apiFreeAddresses(t *testing.T, n int) (addresses []string) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close() // Not sooner, or the next might get the same port.
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

func (c *apiCluster) file(name string) string { return filepath.Join(c.dir, name) }

// issue writes NAME.crt and NAME.key. The first certificate becomes the CA.
func (c *apiCluster) issue(name string, template *x509.Certificate) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(c.t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if c.ca == nil {
		c.ca, c.caKey = template, key
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, c.ca, key.Public(), c.caKey)
	require.NoError(c.t, err)
	private, err := x509.MarshalECPrivateKey(key)
	require.NoError(c.t, err)
	require.NoError(c.t,
		os.WriteFile(c.file(name+".crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	require.NoError(c.t,
		os.WriteFile(c.file(name+".key"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}), 0o600))
}

func (c *apiCluster) user(name string, groups ...string) apiUser {
	c.issue(name, &x509.Certificate{Subject: pkix.Name{CommonName: name, Organization: groups}})
	path := c.file(name + ".conf")
	require.NoError(c.t, clientcmd.WriteToFile(kubeconfig.Config{
		Clusters: map[string]*kubeconfig.Cluster{
			"test": {Server: "https://" + c.address, CertificateAuthority: c.file("ca.crt")},
		},
		AuthInfos: map[string]*kubeconfig.AuthInfo{
			"test": {ClientCertificate: c.file(name + ".crt"), ClientKey: c.file(name + ".key")},
		},
		Contexts:       map[string]*kubeconfig.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path))
	client, err := kube.FromKubeconfig(path)
	require.NoError(c.t, err)
	return apiUser{client, filepath.Join(c.bin, "kubectl"), path}
}

func (u apiUser) kubectl(t *testing.T, stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), apiTimeout)
	defer cancel()
	out, err := command.Command{
		Name: u.kubectlPath, Args: args, Stdin: strings.NewReader(stdin),
		Env: []string{"KUBECONFIG=" + u.kubeconfig, "HOME=" + filepath.Dir(u.kubeconfig)},
	}.Run(ctx)
	return string(out), err
}

func (u apiUser) mustKubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := u.kubectl(t, "", args...)
	require.NoError(t, err)
	return out
}

// apiWait fails with check's last error, unless it passes in time.
func apiWait(t *testing.T, check func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), apiTimeout)
	defer cancel()
	require.NoError(t, retry.Every(50*time.Millisecond).Do(ctx, func() error { return check(ctx) }))
}
