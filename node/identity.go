//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/netcfg"
)

// settleIdentity fills in what the config leaves to the machine, and checks that
// the node has the address that its cluster knows it by.
func (n *node) settleIdentity(context.Context) error {
	formed, err := kubeadm.ReadIdentity("/")
	if err != nil {
		return err
	}
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return err
	}
	network := *n.network.Load()
	spec := completeSpec(n.spec(), formed, network, n.runtime.Endpoint)
	if !slices.ContainsFunc(addresses, func(a net.Addr) bool { return strings.HasPrefix(a.String(), spec.APIServerAdvertiseAddress+"/") }) {
		if formed != nil {
			return fmt.Errorf("the cluster was formed at %s, but %s now has %s; reserve the old address at the DHCP server, or set it as spec.network.managementCIDR",
				formed.Address, network.Iface, network.Address)
		}
		return fmt.Errorf("spec.apiServerAdvertiseAddress: no link has %s; %s has %s", spec.APIServerAdvertiseAddress, network.Iface, network.Address)
	}
	n.cluster.Store(n.newCluster(spec))
	return nil
}

func (n *node) newCluster(spec v1alpha1.MonoKSConfigSpec) *kubeadm.Cluster {
	return &kubeadm.Cluster{
		Spec: spec, Release: *n.release.Kubernetes, Root: "/", Slot: string(n.boot.Slot), Log: n.kubeadmLog,
		Say:     func(format string, args ...any) { n.say("      "+format, args...) },
		StopPod: n.stopPod,
	}
}

func completeSpec(spec v1alpha1.MonoKSConfigSpec, formed *kubeadm.Identity, network netcfg.State, endpoint string) v1alpha1.MonoKSConfigSpec {
	if formed != nil {
		spec.NodeName, spec.APIServerAdvertiseAddress = formed.NodeName, formed.Address
	}
	spec.NodeName = cmp.Or(spec.NodeName, strings.ToLower(network.Hostname))
	spec.APIServerAdvertiseAddress = cmp.Or(spec.APIServerAdvertiseAddress, network.Address.Addr().String())
	spec.ContainerRuntimeEndpoint = cmp.Or(spec.ContainerRuntimeEndpoint, endpoint)
	return spec
}

// checkMayForm holds back a node that has no cluster yet and must not form one.
func (n *node) checkMayForm(ctx context.Context) error {
	formed, err := kubeadm.ReadIdentity("/")
	if err != nil || formed != nil {
		return err
	}
	return mayForm(ctx, n.spec(), n.release.Kubernetes.Version)
}

func mayForm(ctx context.Context, spec v1alpha1.MonoKSConfigSpec, release version.Version) error {
	if spec.ClusterRole != v1alpha1.RoleControlPlane || !*spec.InitControlPlane {
		return errors.New("this release can't join a cluster; it forms a cluster of one with clusterRole: control-plane and initControlPlane: true")
	}
	if spec.KubernetesVersion != "" {
		if wanted, err := version.Parse(spec.KubernetesVersion); err != nil || wanted.Kubernetes() != release {
			return fmt.Errorf("spec.kubernetesVersion: the config asks for %s, and the release has %s; change or remove the field", spec.KubernetesVersion, release)
		}
	}
	if spec.APIServerEndpoint == "" {
		return nil
	}
	endpoint := spec.APIServerEndpoint
	if _, _, err := net.SplitHostPort(endpoint); err != nil {
		endpoint = net.JoinHostPort(endpoint, "6443")
	}
	dialer := net.Dialer{Timeout: 5 * time.Second}
	if conn, err := dialer.DialContext(ctx, "tcp", endpoint); err == nil {
		return errors.Join(fmt.Errorf("spec.apiServerEndpoint: %s answers already, so no second cluster is formed", endpoint), conn.Close())
	}
	return ctx.Err()
}
