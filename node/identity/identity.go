//go:build linux

// Package identity settles the node's name and address, and completes the config with them and with the settings of
// the node's cluster.
package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/host"
)

// Network is the management link.
type Network interface {
	State() netcfg.State
	HasAddress(address string) (bool, error)
	EnableForwarding() error
	SyncPodSettings() error
}

// Identity owns what the config leaves to the machine and the cluster. It keeps no copy of the config, so a change of
// the config and a change of the network can't overwrite each other.
type Identity struct {
	Host    *host.Host
	Network Network
	// RerunFirewall is called when the firewall's rules depend on something that Settle has found out.
	RerunFirewall func()

	settling sync.Mutex
	settled  atomic.Pointer[facts]
}

type facts struct {
	formed            *state.Identity // nil if the node had no cluster yet
	hostname, address string
}

// Spec returns the config in force. Once Settle has succeeded, it is complete.
func (i *Identity) Spec() v1alpha1.MonoKSConfigSpec {
	settled := i.settled.Load()
	if settled == nil {
		return i.Host.Spec()
	}
	spec := Complete(i.Host.Spec(), settled.formed, i.Host.Runtime.Endpoint)
	spec.NodeName, spec.APIServerAdvertiseAddress = cmp.Or(spec.NodeName, settled.hostname), settled.address
	return spec
}

// Name returns the node's name, as far as it is known yet.
func (i *Identity) Name() string { return cmp.Or(i.Spec().NodeName, i.Network.State().Hostname) }

// Complete adds to a config what the node's cluster was formed with, if it has one, and the runtime's own endpoint.
func Complete(spec v1alpha1.MonoKSConfigSpec, formed *state.Identity, endpoint string) v1alpha1.MonoKSConfigSpec {
	if formed != nil {
		spec = formed.Complete(spec)
	}
	spec.ContainerRuntimeEndpoint = cmp.Or(spec.ContainerRuntimeEndpoint, endpoint)
	return spec
}

// Settle is the step that checks that the node has the address that its cluster knows it by, or moves it to a new one.
func (i *Identity) Settle(context.Context) error {
	i.settling.Lock()
	defer i.settling.Unlock()
	formed, err := i.Host.State().Journal().Identity()
	if err != nil {
		return err
	}
	link := i.Network.State()
	address, err := i.chooseAddress(formed, link)
	if err != nil {
		return err
	}
	old := i.settled.Swap(&facts{formed: formed, hostname: strings.ToLower(link.Hostname), address: address})
	if old != nil && old.address != address {
		i.Host.Restart("its address has changed")
	}
	spec, given := i.Spec(), i.Host.Spec()
	if spec.PodSubnet != given.PodSubnet || spec.PodSubnetIPv6 != given.PodSubnetIPv6 ||
		address != link.Address.Addr().String() {
		i.RerunFirewall()
	}
	// The subnets may be the cluster's, and not the config's.
	return errors.Join(i.Network.EnableForwarding(), i.Network.SyncPodSettings())
}

func (i *Identity) chooseAddress(formed *state.Identity, link netcfg.State) (string, error) {
	given, leased := i.Host.Spec(), link.Address.Addr().String()
	address := cmp.Or(Complete(given, formed, "").APIServerAdvertiseAddress, leased)
	if has, err := i.Network.HasAddress(address); has || err != nil {
		return address, err
	}
	if formed == nil || given.APIServerAdvertiseAddress != "" || !link.Address.IsValid() {
		return "", fmt.Errorf("spec.apiServerAdvertiseAddress: no link has %s; %s has %s", address, link.Iface, link.Address)
	}
	if err := i.moveTo(leased); err != nil {
		return "", fmt.Errorf("the cluster knows this node by %s, but %s now has %s, and %w; "+
			"reserve the old address at the DHCP server, or set it as spec.network.managementCIDR",
			formed.Address, link.Iface, link.Address, err)
	}
	i.Host.Detail("The node moves from %s to %s", formed.Address, leased)
	return leased, nil
}

func (i *Identity) moveTo(address string) error {
	if i.Host.Hosted() {
		return errors.New("the system may yet bring up the old one")
	}
	if i.Host.TriedConfig() != nil {
		return errors.New("a move can't be undone, so it waits for `ctl config confirm`")
	}
	return i.Host.State().Journal().ChangeAddress(address)
}
