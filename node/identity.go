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

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/netcfg"
)

// settleIdentity fills in what the config leaves to the machine, and checks that
// the node has the address that its cluster knows it by.
func (n *node) settleIdentity(context.Context) error {
	formed, err := state.Root("/").Journal().Identity()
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
		if formed == nil || n.spec().APIServerAdvertiseAddress != "" || !network.Address.IsValid() {
			return fmt.Errorf("spec.apiServerAdvertiseAddress: no link has %s; %s has %s", spec.APIServerAdvertiseAddress, network.Iface, network.Address)
		}
		if err := n.moveTo(network.Address.Addr().String()); err != nil {
			return fmt.Errorf("the cluster knows this node by %s, but %s now has %s, and %w; reserve the old address at the DHCP server, or set it as spec.network.managementCIDR",
				formed.Address, network.Iface, network.Address, err)
		}
		n.say("      The node moves from %s to %s", formed.Address, network.Address.Addr())
		spec.APIServerAdvertiseAddress = network.Address.Addr().String()
	}
	if old := n.cluster.Swap(n.newCluster(spec)); old != nil && old.Spec.APIServerAdvertiseAddress != spec.APIServerAdvertiseAddress {
		n.restart("its address has changed")
	}
	if spec.PodSubnetIPv6 != "" {
		if err := netcfg.EnableForwarding6(network); err != nil {
			return err
		}
	}
	if spec.PodSubnet != n.spec().PodSubnet || spec.PodSubnetIPv6 != n.spec().PodSubnetIPv6 || spec.APIServerAdvertiseAddress != network.Address.Addr().String() {
		n.sequence.again(stepFirewall)
	}
	return n.follow(network) // The subnet of services may be the cluster's.
}

func (n *node) moveTo(address string) error {
	if n.hosted() {
		return errors.New("the system may yet bring up the old one")
	}
	if tried, _ := configStore.Tried(uptime.Now()); tried != nil {
		return errors.New("a move can't be undone, so it waits for `ctl config confirm`")
	}
	return state.Root("/").Journal().ChangeAddress(address)
}

func (n *node) newCluster(spec v1alpha1.MonoKSConfigSpec) *kubeadm.Cluster {
	return &kubeadm.Cluster{
		Spec: spec, Release: *n.release.Kubernetes, Root: "/", Slot: string(n.boot.Slot), Log: n.kubeadmLog,
		Say:     func(format string, args ...any) { n.say("      "+format, args...) },
		StopPod: n.stopPod, Tools: kubeadm.SystemTools(),
	}
}

func completeSpec(spec v1alpha1.MonoKSConfigSpec, formed *state.Identity, network netcfg.State, endpoint string) v1alpha1.MonoKSConfigSpec {
	if formed != nil {
		spec = formed.Complete(spec)
	}
	spec.NodeName = cmp.Or(spec.NodeName, strings.ToLower(network.Hostname))
	spec.APIServerAdvertiseAddress = cmp.Or(spec.APIServerAdvertiseAddress, network.Address.Addr().String())
	spec.ContainerRuntimeEndpoint = cmp.Or(spec.ContainerRuntimeEndpoint, endpoint)
	return spec
}
