package kubeadmtest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/state"
)

func (c *Cluster) connect(config *rest.Config) (*kube.Client, error) {
	through := transport{c, rest.CopyConfig(config)}
	return kube.New(&rest.Config{Host: config.Host, BearerToken: config.BearerToken, Transport: through, QPS: -1})
}

// transport passes a request to the API if an API server runs at its host, and each side trusts the other.
type transport struct {
	cluster *Cluster
	config  *rest.Config
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	leave := t.cluster.enter()
	server, err := t.cluster.reach(t.config)
	leave()
	if err == nil {
		server.handleCSR(r, dataOrFile(t.config.CertData, t.config.CertFile))
	}
	if errors.Is(err, errAnonymous) && path.Base(r.URL.Path) == "cluster-info" {
		err = nil
	}
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status := refusal.Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		return &http.Response{
			StatusCode: int(status.Code), Header: http.Header{"Content-Type": {"application/json"}},
			Body: io.NopCloser(bytes.NewReader(toJSON(status))), Request: r,
		}, nil
	} else if err != nil {
		return nil, err
	}
	if r.URL.Path == "/metrics" {
		return &http.Response{
			StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(metricsOf(server))), Request: r,
		}, nil
	}
	return t.cluster.API.RoundTrip(r)
}

// metricsOf returns those of an API server that loads a new encryption config at once.
func metricsOf(n *Node) string {
	file := n.Root.APIServerFlag(state.EncryptionFlag)
	if file == "" {
		return ""
	}
	return fmt.Sprintf(`apiserver_encryption_config_controller_last_config_info{hash="sha256:%x"} 1`,
		sha256.Sum256(n.read(file)))
}

var errAnonymous = apierrors.NewUnauthorized("the request has no credential")

// reach returns the node whose API server answers a client.
func (c *Cluster) reach(config *rest.Config) (*Node, error) {
	host := hostOf(config.Host)
	server := c.serverAt(host)
	if server == nil {
		return nil, fmt.Errorf("dial %s: %w", config.Host, syscall.ECONNREFUSED)
	}
	if !config.Insecure {
		ca := dataOrFile(config.CAData, config.CAFile)
		if err := verify(server.read(pkiFile("apiserver.crt")), ca, host); err != nil {
			return nil, &tls.CertificateVerificationError{Err: err}
		}
	}
	if !server.etcdWorks() {
		return nil, apierrors.NewInternalError(errors.New("etcd doesn't answer"))
	}
	switch cert := dataOrFile(config.CertData, config.CertFile); {
	case config.BearerToken != "":
		return server, c.checkToken(config.BearerToken)
	case len(cert) == 0:
		return nil, errAnonymous
	case verify(cert, server.read(state.CACert), "") != nil:
		return nil, apierrors.NewUnauthorized("the certificate is not valid")
	case c.adminsUnbound && isInGroup(cert, keys.Admin.Organization[0]):
		return nil, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("the group has no binding"))
	}
	return server, nil
}

// UnbindAdmins takes all rights from the group of admin.conf, as the deletion of its binding does.
func (c *Cluster) UnbindAdmins() {
	defer c.enter()()
	c.adminsUnbound = true
}

func isInGroup(certificate []byte, group string) bool {
	cert, err := keys.Certificate(certificate)
	return err == nil && slices.Contains(cert.Subject.Organization, group)
}

// serverAt takes a host that is no node's address for a load balancer, in front of the servers that have its name.
func (c *Cluster) serverAt(host string) *Node {
	if n := c.nodeAt(state.APIServerPod, host); n != nil {
		return n
	}
	for _, n := range c.nodes {
		cert, err := keys.Certificate(n.read(pkiFile("apiserver.crt")))
		if err == nil && cert.VerifyHostname(host) == nil && n.running(state.APIServerPod) != nil && n.etcdWorks() {
			return n
		}
	}
	return nil
}

func dataOrFile(data []byte, file string) []byte {
	if len(data) == 0 {
		data, _ = os.ReadFile(file) // Without the file there is no credential.
	}
	return data
}

// verified has the chain of each certificate that has passed verify, because every request would check two signatures.
var verified sync.Map

func verify(certificate, ca []byte, host string) error {
	key := [3]string{string(certificate), string(ca), host}
	outOfDate := func(c *x509.Certificate) bool { return time.Now().Before(c.NotBefore) || time.Now().After(c.NotAfter) }
	if chain, found := verified.Load(key); found && !slices.ContainsFunc(chain.([]*x509.Certificate), outOfDate) {
		return nil
	}
	cert, err := keys.Certificate(certificate)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	chains, err := cert.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, KeyUsages: cert.ExtKeyUsage})
	if err == nil {
		verified.Store(key, chains[0])
	}
	return err
}

func (c *Cluster) checkToken(token string) error {
	id, secret, _ := strings.Cut(token, ".")
	secrets := c.client.Secrets(metav1.NamespaceSystem)
	stored, err := secrets.Get(context.Background(), "bootstrap-token-"+id, metav1.GetOptions{})
	if err != nil {
		return apierrors.NewUnauthorized("the token is unknown")
	}
	value := func(key string) string { return string(stored.Data[key]) + stored.StringData[key] }
	end, err := time.Parse(time.RFC3339, value("expiration"))
	if expired := err == nil && time.Now().After(end); expired || value("token-secret") != secret {
		return apierrors.NewUnauthorized("the token is wrong, or has expired")
	}
	return nil
}
