// Package outbound owns how a node reaches hosts outside the cluster: a proxy, and the CAs to trust. Clients of the
// cluster's own servers don't use it.
package outbound

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpproxy"
)

// Settings are a node's proxy and CAs. Without a Proxy, the environment's is used.
type Settings struct {
	Proxy   string
	NoProxy []string
	// CAs are PEM, and are trusted beside the system's.
	CAs []byte
}

// Transport uses the settings of the last call of Configure.
var Transport http.RoundTripper = currentTransport{}

var configured atomic.Pointer[http.Transport]

type currentTransport struct{}

func (currentTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if transport := configured.Load(); transport != nil {
		return transport.RoundTrip(r)
	}
	return http.DefaultTransport.RoundTrip(r)
}

// Configure applies the settings to this process's later requests.
func Configure(s Settings) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if s.Proxy != "" {
		choose := (&httpproxy.Config{
			HTTPProxy: s.Proxy, HTTPSProxy: s.Proxy, NoProxy: strings.Join(s.NoProxy, ","),
		}).ProxyFunc()
		transport.Proxy = func(r *http.Request) (*url.URL, error) { return choose(r.URL) }
	}
	if len(s.CAs) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM(s.CAs)
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	if old := configured.Swap(transport); old != nil {
		old.CloseIdleConnections()
	}
}

// ProxyEnv returns the environment that makes another program use the proxy. It may contain a password.
func (s Settings) ProxyEnv() []string {
	if s.Proxy == "" {
		return nil
	}
	return []string{"HTTP_PROXY=" + s.Proxy, "HTTPS_PROXY=" + s.Proxy, "NO_PROXY=" + strings.Join(s.NoProxy, ",")}
}

// ParseCA returns the certificates in text as PEM. The text is PEM, or PEM in base64. Errors never quote it.
func ParseCA(text string) (certificates []byte, err error) {
	rest := []byte(text)
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
		rest = decoded
	}
	blocks := bytes.Count(rest, []byte("-----BEGIN"))
	for range max(blocks, 1) {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return nil, errors.New(`is not a whole certificate; give its PEM in YAML after "- |", or the output of base64 -w0`)
		}
		if strings.Contains(block.Type, "KEY") {
			return nil, errors.New("has a key in it, which must stay secret; give only the certificate")
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return nil, errors.New("has a damaged certificate; copy it again, whole")
		}
		certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: block.Bytes})...)
	}
	return certificates, nil
}
