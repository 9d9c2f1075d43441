// Package etcd talks to the node's etcd member and its peers, and owns the member's data folder.
package etcd

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"k8s.io/client-go/util/cert"

	"monok8s.io/monok8s/kubeadm/state"
)

// The ports on which a member listens.
const (
	ClientPort = "2379"
	PeerPort   = "2380"
)

const (
	loopback     = "127.0.0.1"
	probeTimeout = 5 * time.Second
)

// Client reaches etcd's members. An address is a host and a port.
type Client interface {
	// Connect returns a connection that uses the client certificate under root. It makes no request.
	Connect(root state.Root, address string) (Conn, error)
	// Probe returns nil if something listens at address. It sends nothing.
	Probe(ctx context.Context, address string) error
}

// Conn is a gRPC connection to one member.
type Conn interface {
	grpc.ClientConnInterface
	Close() error
}

// Network is the Client that uses TCP.
type Network struct{}

// Connect implements Client.
func (Network) Connect(root state.Root, address string) (Conn, error) {
	dir := root.Path(state.PKIDir + "/etcd")
	own, err := tls.LoadX509KeyPair(dir+"/healthcheck-client.crt", dir+"/healthcheck-client.key")
	if err != nil {
		return nil, err
	}
	roots, err := cert.NewPool(dir + "/ca.crt")
	if err != nil {
		return nil, err
	}
	secure := credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{own}, RootCAs: roots})
	return grpc.NewClient("passthrough:///"+address, grpc.WithNoProxy(), grpc.WithTransportCredentials(secure))
}

// Probe implements Client.
func (Network) Probe(ctx context.Context, address string) error {
	conn, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// FirstListening returns the first of hosts that listens on etcd's peer port, or "". It needs no credential, and
// also finds a member that has no quorum.
func FirstListening(ctx context.Context, client Client, hosts []string) string {
	listens := make([]bool, len(hosts))
	var probes sync.WaitGroup
	for i, host := range hosts {
		probes.Go(func() { listens[i] = client.Probe(ctx, net.JoinHostPort(host, PeerPort)) == nil })
	}
	probes.Wait()
	if i := slices.Index(listens, true); i >= 0 {
		return hosts[i]
	}
	return ""
}
