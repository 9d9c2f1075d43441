package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/status"

	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/state"
)

// callTimeout bounds a call to one member. A call to a host that is off fails within three seconds.
const callTimeout = 8 * time.Second

// ErrNotRunning means that nothing listens on this node's client port. A member that is slow, frozen or without a
// quorum gives another error.
var ErrNotRunning = errors.New("it is not running")

// Member is the etcd member that kubeadm has set up on this node.
type Member struct {
	Root          state.Root
	Name, Address string
	Client        Client
}

func peerURL(address string) string { return "https://" + net.JoinHostPort(address, PeerPort) }

// connect makes calls to the member at host.
func (m Member) connect(ctx context.Context, host string, calls func(Conn) error) error {
	address := net.JoinHostPort(host, ClientPort)
	conn, err := m.Client.Connect(m.Root, address)
	if err == nil {
		defer conn.Close()
		err = calls(conn)
	}
	// gRPC's errors don't keep their causes, so only a probe tells a closed port from other failures.
	if err != nil && host == loopback && errors.Is(m.Client.Probe(ctx, address), syscall.ECONNREFUSED) {
		return ErrNotRunning
	}
	return err
}

// call is connect for short calls. It adds a deadline, and drops gRPC's prefix from an error.
func (m Member) call(ctx context.Context, host string, calls func(context.Context, Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return m.connect(ctx, host, func(conn Conn) error {
		if err := calls(ctx, conn); err != nil {
			return errors.New(status.Convert(err).Message())
		}
		return nil
	})
}

func (m Member) statusAt(ctx context.Context, host string) (reply *etcdserverpb.StatusResponse, err error) {
	err = m.call(ctx, host, func(ctx context.Context, conn Conn) error {
		reply, err = etcdserverpb.NewMaintenanceClient(conn).Status(ctx, &etcdserverpb.StatusRequest{})
		return err
	})
	return reply, err
}

// Runs returns nil if the member answers. A member answers once it has had a quorum since its start.
func (m Member) Runs(ctx context.Context) error {
	if _, err := m.statusAt(ctx, loopback); err != nil {
		return fmt.Errorf("etcd doesn't answer: %w", err)
	}
	return nil
}

// Healthy returns the member's version, such as "3.6.17", if the member has a quorum and its data is sound.
// It may be full.
func (m Member) Healthy(ctx context.Context) (version string, err error) {
	var reply *etcdserverpb.StatusResponse
	err = m.connect(ctx, loopback, func(conn Conn) error {
		reply, err = etcdserverpb.NewMaintenanceClient(conn).Status(ctx, &etcdserverpb.StatusRequest{})
		if err == nil {
			_, err = etcdserverpb.NewKVClient(conn).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("health")})
		}
		return err
	})
	if err != nil {
		return "", fmt.Errorf("etcd doesn't answer: %w", err)
	}
	if faults := slices.DeleteFunc(reply.Errors, isFullAlarm); len(faults) > 0 {
		return "", fmt.Errorf("etcd is not healthy: %s", faults[0])
	}
	return reply.Version, nil
}

// StorageVersion returns the format of the cluster's data, according to the first of hosts that answers. That version
// rises once every member runs a later minor.
func (m Member) StorageVersion(ctx context.Context, hosts []string) (version.Version, error) {
	var reply *etcdserverpb.StatusResponse
	_, err := firstToAnswer(hosts, func(host string) (err error) {
		reply, err = m.statusAt(ctx, host)
		return err
	})
	if err != nil {
		return version.Version{}, err
	}
	return state.ImageVersion(reply.StorageVersion)
}

// Snapshot writes what `etcdctl snapshot save` would: the database, then its SHA-256.
func (m Member) Snapshot(ctx context.Context, w io.Writer) error {
	hash, last := sha256.New(), []byte(nil)
	err := m.connect(ctx, loopback, func(conn Conn) error {
		stream, err := etcdserverpb.NewMaintenanceClient(conn).Snapshot(ctx, &etcdserverpb.SnapshotRequest{})
		if err != nil {
			return err
		}
		for {
			part, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			hash.Write(last)
			last = part.Blob
			if _, err := w.Write(last); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return fmt.Errorf("taking a snapshot of etcd: %w", err)
	}
	if !bytes.Equal(hash.Sum(nil), last) {
		return errors.New("etcd's snapshot doesn't match its checksum")
	}
	return nil
}
