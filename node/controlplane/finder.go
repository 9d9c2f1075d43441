//go:build linux

package controlplane

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/state"
)

const findTimeout = 5 * time.Second

// Finder looks for a running cluster at a config's endpoint, so that the node doesn't form a second one.
type Finder struct {
	Etcd etcd.Client
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// ClusterExists fails if it can't tell. It asks etcd's members too, since a cluster without a quorum has no endpoint.
func (f Finder) ClusterExists(ctx context.Context, spec v1alpha1.MonoKSConfigSpec) (bool, error) {
	if spec.APIServerEndpoint == "" {
		return false, nil
	}
	if etcd.FirstListening(ctx, f.Etcd, otherControlPlanes(spec)) != "" {
		return true, nil
	}
	endpoint := state.WithPort(spec.APIServerEndpoint)
	dialing, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	conn, err := f.Dial(dialing, "tcp", endpoint)
	if errors.As(err, new(*net.DNSError)) || errors.Is(err, syscall.ENETUNREACH) {
		return false, fmt.Errorf("spec.apiServerEndpoint: it can't be told whether a cluster exists there: %w", err)
	} else if err != nil {
		return false, ctx.Err()
	}
	defer conn.Close()
	greeting, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	// No data is sent, so the certificate doesn't matter. A load balancer with no server behind it hangs up.
	err = tls.Client(conn, &tls.Config{InsecureSkipVerify: true}).HandshakeContext(greeting)
	if greeting.Err() != nil {
		return false, fmt.Errorf(
			"spec.apiServerEndpoint: %s answers already, though not as an API server, so no cluster is formed", endpoint)
	}
	return err == nil, nil
}

func otherControlPlanes(spec v1alpha1.MonoKSConfigSpec) []string {
	isOwn := func(address string) bool { return address == spec.APIServerAdvertiseAddress }
	return slices.DeleteFunc(slices.Clone(spec.ControlPlaneAddresses), isOwn)
}
