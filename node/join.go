//go:build linux

package node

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
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/state"
)

// lookFor is how long a node looks for its fellow control planes before it forms a
// cluster. After a power cut they need about that to start etcd.
const lookFor = 45 * time.Second

// formOrJoin returns the step that settles which of the two the node does. For a
// join it waits until the cluster will have the node.
func (n *node) formOrJoin() func(context.Context) error {
	var since time.Duration
	return func(ctx context.Context) error {
		cluster := n.cluster.Load()
		spec := cluster.Spec
		standing, err := cluster.Join().Progress()
		if err != nil || standing.Forms {
			return err
		}
		n.joins.Store(standing.Joins || standing.Found || !*spec.InitControlPlane)
		if !standing.Joins {
			if err := checkVersion(spec, n.release.Kubernetes.Version); err != nil {
				return retry.Permanent(err)
			}
		}
		if !n.joins.Load() {
			if since == 0 {
				since = uptime.Now()
			}
			if exists, err := clusterExists(ctx, spec); err != nil {
				return err
			} else if !exists {
				return stillLooking(spec, n.patience(lookFor)-(uptime.Now()-since))
			}
			n.say("      The cluster at %s exists, so this node joins it", spec.APIServerEndpoint)
			if err := cluster.Join().MarkFound(); err != nil {
				return err
			}
			n.joins.Store(true)
		}
		if !standing.NeedsDiscovery {
			return nil
		}
		return n.discover(ctx)
	}
}

func (n *node) discover(ctx context.Context) error {
	cluster := n.cluster.Load()
	if err := config.CanJoin(cluster.Spec); err != nil && *cluster.Spec.InitControlPlane {
		return retry.Permanent(fmt.Errorf("spec.apiServerEndpoint: %s answers already, so no second cluster is formed; %w", cluster.Spec.APIServerEndpoint, err))
	} else if err != nil {
		return retry.Permanent(err)
	}
	if err := cluster.Join().Discover(ctx); err != nil {
		return err
	}
	return n.settleIdentity(ctx)
}

// checkToken says if a join is stuck because its token has run out on the way.
func (n *node) checkToken(ctx context.Context) error {
	if standing, _ := n.cluster.Load().Join().Progress(); !standing.Joins || !standing.NeedsDiscovery { // The caller has a fault to give.
		return nil
	}
	return n.cluster.Load().Join().Discover(ctx)
}

func checkVersion(spec v1alpha1.MonoKSConfigSpec, release version.Version) error {
	if wanted, err := version.Parse(spec.KubernetesVersion); spec.KubernetesVersion != "" && (err != nil || wanted.Kubernetes() != release) {
		return fmt.Errorf("spec.kubernetesVersion: the config asks for %s, and the release has %s; change or remove the field", spec.KubernetesVersion, release)
	}
	return nil
}

func otherControlPlanes(spec v1alpha1.MonoKSConfigSpec) []string {
	return slices.DeleteFunc(slices.Clone(spec.ControlPlaneAddresses), func(a string) bool { return a == spec.APIServerAdvertiseAddress })
}

func stillLooking(spec v1alpha1.MonoKSConfigSpec, left time.Duration) error {
	if spec.APIServerEndpoint != "" && (spec.VirtualIP != "" || len(otherControlPlanes(spec)) > 0) && left > 0 {
		return errors.New("looking for the other control planes before it forms a cluster")
	}
	return nil
}

// clusterExists asks etcd's members as well, since a cluster without a quorum
// has no endpoint. It fails if it can't tell.
func clusterExists(ctx context.Context, spec v1alpha1.MonoKSConfigSpec) (bool, error) {
	if spec.APIServerEndpoint == "" {
		return false, nil
	}
	if etcd.FirstListening(ctx, etcd.Network{}, otherControlPlanes(spec)) != "" {
		return true, nil
	}
	endpoint := state.WithPort(spec.APIServerEndpoint)
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", endpoint)
	if errors.As(err, new(*net.DNSError)) || errors.Is(err, syscall.ENETUNREACH) {
		return false, fmt.Errorf("spec.apiServerEndpoint: it can't be told whether a cluster exists there: %w", err)
	} else if err != nil {
		return false, ctx.Err()
	}
	defer conn.Close()
	limited, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// Nothing is sent. A load balancer with nobody behind it hangs up.
	err = tls.Client(conn, &tls.Config{InsecureSkipVerify: true}).HandshakeContext(limited)
	if limited.Err() != nil {
		return false, fmt.Errorf("spec.apiServerEndpoint: %s answers already, though not as an API server, so no cluster is formed", endpoint)
	}
	return err == nil, nil
}

func (n *node) joinsEtcd() bool { return n.joins.Load() && !n.isWorker() }

func (n *node) joinEtcd(ctx context.Context) error {
	return n.cluster.Load().Join().Etcd(ctx, func() error { return n.startKubelet(ctx) })
}
