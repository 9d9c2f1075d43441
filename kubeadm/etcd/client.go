// Package etcd talks to the node's own etcd member and its peers, and replaces its data.
package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"k8s.io/client-go/util/cert"
)

const clientPort, peerPort, loopback = "2379", "2380", "127.0.0.1"

// Member is the etcd that kubeadm has set up on this node.
type Member struct {
	// PKI is the folder of etcd's certificates, and Dir that of its data.
	PKI, Dir      string
	Name, Address string
}

func (m Member) peerURL() string { return "https://" + net.JoinHostPort(m.Address, peerPort) }

func (m Member) dial(host string) (*grpc.ClientConn, error) {
	own, err := tls.LoadX509KeyPair(filepath.Join(m.PKI, "healthcheck-client.crt"), filepath.Join(m.PKI, "healthcheck-client.key"))
	if err != nil {
		return nil, err
	}
	roots, err := cert.NewPool(filepath.Join(m.PKI, "ca.crt"))
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{own}, RootCAs: roots}
	return grpc.NewClient("passthrough:///"+net.JoinHostPort(host, clientPort), grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(config)))
}

// Healthy returns the member's version if it has a quorum and no alarm.
func (m Member) Healthy(ctx context.Context) (version string, err error) {
	conn, err := m.dial(loopback)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	status, err := etcdserverpb.NewMaintenanceClient(conn).Status(ctx, &etcdserverpb.StatusRequest{})
	if err == nil {
		_, err = etcdserverpb.NewKVClient(conn).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("health")})
	}
	if err != nil {
		return "", fmt.Errorf("etcd doesn't answer: %w", err)
	}
	if len(status.Errors) > 0 {
		return "", fmt.Errorf("etcd is not well: %s", status.Errors[0])
	}
	return status.Version, nil
}

// Snapshot writes what `etcdctl snapshot save` would: the database, then its SHA-256.
func (m Member) Snapshot(ctx context.Context, w io.Writer) error {
	conn, err := m.dial(loopback)
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := etcdserverpb.NewMaintenanceClient(conn).Snapshot(ctx, &etcdserverpb.SnapshotRequest{})
	hash, last := sha256.New(), []byte(nil)
	for err == nil {
		var part *etcdserverpb.SnapshotResponse
		if part, err = stream.Recv(); err == nil {
			hash.Write(last)
			last = part.Blob
			_, err = w.Write(last)
		}
	}
	if !errors.Is(err, io.EOF) {
		return fmt.Errorf("taking a snapshot of etcd: %w", err)
	}
	if !bytes.Equal(hash.Sum(nil), last) {
		return errors.New("etcd's snapshot doesn't match its checksum")
	}
	return nil
}
