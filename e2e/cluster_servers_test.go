//go:build e2e

package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/netcfg/clock/ntptest"
)

// These are a site's servers, at the gateway.

func listenUDP(t *testing.T, network *nstest.Network, port int) (conn net.PacketConn) {
	require.NoError(t, network.AtGateway(func() (err error) {
		conn, err = net.ListenPacket("udp4", fmt.Sprint(":", port))
		return err
	}))
	t.Cleanup(func() { conn.Close() })
	return conn
}

// answerUDP sends each reply to the sender, unless it is given another address.
func answerUDP(conn net.PacketConn, to net.Addr, answer func([]byte) []byte) {
	for request := make([]byte, 1500); ; {
		size, from, err := conn.ReadFrom(request)
		if err != nil {
			return
		} else if to != nil {
			from = to
		}
		_, _ = conn.WriteTo(answer(request[:size]), from) // A reply may be lost, as on any network.
	}
}

// serveDNS knows no name.
func serveDNS(t *testing.T, network *nstest.Network) {
	go answerUDP(listenUDP(t, network, 53), nil, func(query []byte) []byte {
		query[2], query[3] = query[2]|0x80, 0x83
		return query
	})
}

// serveNTP returns how far it is ahead, which may be changed.
func serveNTP(t *testing.T, network *nstest.Network) (ahead *atomic.Int64) {
	ahead = new(atomic.Int64)
	go ntptest.Serve(listenUDP(t, network, 123), func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) })
	return ahead
}

// serveDHCP has one address to give, whose last byte may be changed. It names the gateway for all else.
func serveDHCP(t *testing.T, network *nstest.Network, first int32) (last *atomic.Int32) {
	last = new(atomic.Int32)
	last.Store(first)
	gateway := net.IP(network.Gateway().Addr().AsSlice())
	host := func(last byte) net.IP { return append(slices.Clone(gateway[:3]), last) }
	broadcast := &net.UDPAddr{IP: host(255), Port: dhcpv4.ClientPort}
	go answerUDP(listenUDP(t, network, dhcpv4.ServerPort), broadcast, func(data []byte) []byte {
		request, err := dhcpv4.FromBytes(data)
		if err != nil {
			return nil
		}
		kind, address := dhcpv4.MessageTypeAck, host(byte(last.Load()))
		if request.MessageType() == dhcpv4.MessageTypeDiscover {
			kind = dhcpv4.MessageTypeOffer
		} else if !address.Equal(request.ClientIPAddr) && !address.Equal(request.RequestedIPAddress()) {
			kind = dhcpv4.MessageTypeNak
		}
		reply, _ := dhcpv4.NewReplyFromRequest(request, dhcpv4.WithMessageType(kind), dhcpv4.WithYourIP(address),
			dhcpv4.WithNetmask(net.CIDRMask(24, 32)),
			dhcpv4.WithOption(dhcpv4.OptServerIdentifier(gateway)), dhcpv4.WithRouter(gateway),
			dhcpv4.WithOption(dhcpv4.OptNTPServers(gateway)),
			dhcpv4.WithLeaseTime(7200), dhcpv4.WithGeneric(dhcpv4.OptionRenewTimeValue, []byte{0, 0, 0, 10}))
		return reply.ToBytes()
	})
	return last
}

const proxyPassword = "Planted-proxy-password"

// outside is a server with a private CA that nodes reach as example.com, and only through a proxy.
type outside struct {
	*http.ServeMux
	proxyURL, ca string

	mu    sync.Mutex
	asked []string // the hosts, of the proxy
}

func serveOutside(t *testing.T, network *nstest.Network) *outside {
	o := &outside{ServeMux: http.NewServeMux(),
		proxyURL: fmt.Sprintf("http://site:%s@%s:3128", proxyPassword, network.Gateway().Addr())}
	server := httptest.NewTLSServer(o)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	o.ca = base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{
		Type: "CERTIFICATE", Bytes: server.Certificate().Raw,
	}))
	var listener net.Listener
	require.NoError(t, network.AtGateway(func() (err error) {
		listener, err = net.Listen("tcp4", ":3128")
		return err
	}))
	t.Cleanup(func() { listener.Close() })
	login := "Basic " + base64.StdEncoding.EncodeToString([]byte("site:"+proxyPassword))
	proxy := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.mu.Lock()
		o.asked = append(o.asked, r.Host)
		o.mu.Unlock()
		if r.Host != "example.com:443" || r.Header.Get("Proxy-Authorization") != login {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		tunnel(w, server.Listener.Addr().String())
	})
	go http.Serve(listener, proxy) //nolint:errcheck // It ends with the listener.
	return o
}

func tunnel(w http.ResponseWriter, to string) {
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	far, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, near) // Either end may hang up.
	}()
	_, _ = io.Copy(near, far)
}

// hosts returns each that the proxy was asked for, once.
func (o *outside) hosts() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(o.asked)))
}

func (o *outside) serveFile(file string) (url string) {
	o.HandleFunc("/"+path.Base(file), func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, file) })
	return "https://example.com/" + path.Base(file)
}

const registryPassword = "planted-registry-password"

// serveImage makes it a registry, in which a repository has the site under every tag. One below cache/ needs
// registryPassword.
func (o *outside) serveImage(t *testing.T, repository string, s site) {
	layer := tarOfFiles(t, fstest.MapFS{"site": {Data: s.program, Mode: 0o755}, "from": {Data: []byte(repository)}})
	digest := func(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
	config := fmt.Appendf(nil, `{"os": "linux", "architecture": "amd64", "config": {"Entrypoint": ["/site"]},
		"rootfs": {"type": "layers", "diff_ids": [%q]}}`, digest(layer))
	const oci = "application/vnd.oci.image."
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2,
		"config": {"mediaType": "%sconfig.v1+json", "digest": %q, "size": %d},
		"layers": [{"mediaType": "%[1]slayer.v1.tar", "digest": %[4]q, "size": %[5]d}]}`,
		oci, digest(config), len(config), digest(layer), len(layer))
	for place, data := range map[string][]byte{
		"manifests/": manifest, "blobs/" + digest(config): config, "blobs/" + digest(layer): layer,
	} {
		o.HandleFunc("/v2/"+repository+"/"+place, func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); strings.HasPrefix(repository, "cache/") && password != registryPassword {
				w.Header().Set("WWW-Authenticate", `Basic realm="cache"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			w.Header().Set("Content-Type", oci+"manifest.v1+json")
			w.Header().Set("Content-Length", fmt.Sprint(len(data)))
			w.Header().Set("Docker-Content-Digest", digest(data))
			_, _ = w.Write(data) // The runtime checks what it gets.
		})
	}
}
