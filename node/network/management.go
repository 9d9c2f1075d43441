//go:build linux

package network

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

const (
	stateDir = paths.State + "/network"

	taskLink, taskFollow = "the management link", "following a change of the network"
	// observeEvery is how soon the agent follows a change that another init's system has made to its network.
	observeEvery = 10 * time.Second
)

// ManagementKernel is what Management needs of the network stack.
type ManagementKernel interface {
	Manage(*netcfg.Manager) Link
	Observe(netcfg.Settings) (netcfg.State, error)
	Addresses() ([]net.Addr, error)
	RouteServices(netcfg.State, ...netip.Prefix) error
	GatewayAnswers(context.Context, netcfg.State) bool
	EnableForwarding() error
	EnableForwarding6(netcfg.State) error
}

// Management owns the management link, and what pods need of it: forwarding, the route for Services and resolv.conf.
type Management struct {
	Host    *host.Host
	Kernel  ManagementKernel
	Cluster Cluster
	// Moved is called when the link or its address has become another.
	Moved func()
	// NewMTU is called when a lease has another MTU than the one before.
	NewMTU func()

	state    atomic.Pointer[netcfg.State] // Only the link's own task, or the step that replaces it, writes this.
	forwards atomic.Bool
	syncing  sync.Mutex // keeps a sync with an older state from overwriting one with a newer
	// podNameservers are those in the pods' resolv.conf. syncing guards them.
	podNameservers []netip.Addr
}

// State returns the link's present state. It is zero until the link has first been up.
func (m *Management) State() netcfg.State {
	if state := m.state.Load(); state != nil {
		return *state
	}
	return netcfg.State{}
}

// Configure is the step that brings the link up, and keeps it so.
func (m *Management) Configure(ctx context.Context) error {
	m.Host.Tasks.Stop(taskLink)
	m.Host.Tasks.Stop(taskFollow)
	bringUp := m.manage
	if m.Host.Hosted() && m.Host.Spec().Network.ManagementCIDR == "" {
		bringUp = m.observe
	}
	if err := bringUp(ctx); err != nil {
		return err
	}
	state := m.State()
	m.Host.Detail("%s has %s", state.Iface, state.Address)
	return nil
}

func (m *Management) manage(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	link := m.Kernel.Manage(&netcfg.Manager{
		Settings: linkSettings(m.Host.Spec().Network),
		StateDir: m.Host.Path(stateDir),
		OnChange: func(state netcfg.State) {
			m.setState(state)
			select {
			case changed <- struct{}{}:
			default:
			}
		},
	})
	state, err := link.Up(ctx)
	if err != nil {
		return err
	}
	m.setState(state)
	if err := m.SyncPodSettings(); err != nil {
		return err
	}
	m.Host.Tasks.Start(taskLink, func(ctx context.Context) error {
		link.Keep(ctx)
		return nil
	})
	m.Host.Tasks.StartLoop(tasks.Loop{
		Name: taskFollow, Wake: changed, Run: func(context.Context) error { return m.SyncPodSettings() },
	})
	return nil
}

// observe leaves addresses, routes and names to the system.
func (m *Management) observe(ctx context.Context) error {
	read := func(context.Context) error {
		state, err := m.Kernel.Observe(linkSettings(m.Host.Spec().Network))
		if err != nil {
			return err
		}
		m.setState(state)
		return m.SyncPodSettings()
	}
	if err := read(ctx); err != nil {
		return err
	}
	m.Host.Tasks.StartLoop(tasks.Loop{Name: taskFollow, Run: read, Every: observeEvery})
	return nil
}

func (m *Management) setState(state netcfg.State) {
	old := m.state.Swap(&state)
	switch {
	case old == nil || !state.Address.IsValid():
	case old.Iface != state.Iface || old.Address != state.Address:
		m.Moved()
	case old.MTU != state.MTU:
		m.NewMTU()
	}
}

// SyncPodSettings makes the route for Services and the pods' resolv.conf fit the link and the cluster.
func (m *Management) SyncPodSettings() error {
	if m.Host.Release.Kubernetes == nil {
		return nil
	}
	m.syncing.Lock()
	defer m.syncing.Unlock()
	state, spec := m.State(), m.Cluster.Spec()
	m.Host.Tasks.Report("the node's subnet", m.overlapWarning(spec, state.Address.Addr()))
	state.Routes = slices.Concat(state.Routes, staticRoutes(spec.Network))
	err := m.Kernel.RouteServices(state, prefixes(spec.ServiceSubnet, spec.ServiceSubnetIPv6)...)
	if err != nil || !state.Address.IsValid() {
		return err
	}
	servers := podNameservers(state, spec.PodSubnetIPv6 != "")
	if err := netcfg.WriteResolvConf(m.Host.Path(kubeadm.ResolvConf), servers, state.SearchDomains); err != nil {
		return err
	}
	m.podNameservers = servers
	return nil
}

// PodNameservers returns the nameservers that a pod gets if it starts now.
func (m *Management) PodNameservers() []netip.Addr {
	m.syncing.Lock()
	defer m.syncing.Unlock()
	return slices.Clone(m.podNameservers)
}

// EnableForwarding lets the node route its pods' packets. IPv6 is included once the link is up.
func (m *Management) EnableForwarding() error {
	m.forwards.Store(true)
	if err := m.Kernel.EnableForwarding(); err != nil {
		return err
	}
	if state := m.State(); state.Iface != "" && m.Cluster.Spec().PodSubnetIPv6 != "" {
		return m.Kernel.EnableForwarding6(state)
	}
	return nil
}

// RestoreForwarding turns forwarding on again, if it was enabled before.
func (m *Management) RestoreForwarding() error {
	if !m.forwards.Load() {
		return nil
	}
	return m.EnableForwarding()
}

// HasAddress reports whether any link of the machine has an address.
func (m *Management) HasAddress(address string) (bool, error) {
	all, err := m.Kernel.Addresses()
	return slices.ContainsFunc(all, func(a net.Addr) bool { return strings.HasPrefix(a.String(), address+"/") }), err
}

// GatewayAnswers is false while the link has not been up.
func (m *Management) GatewayAnswers(ctx context.Context) bool {
	state := m.state.Load()
	return state != nil && m.Kernel.GatewayAnswers(ctx, *state)
}

// TimeServers returns the NTP servers of the config, or else those of the DHCP lease.
func (m *Management) TimeServers() []string {
	servers := m.Host.Spec().Network.NTPServers
	if len(servers) == 0 {
		for _, server := range m.State().TimeServers {
			servers = append(servers, server.String())
		}
	}
	return servers
}

// Status returns the link's part of the node's report.
func (m *Management) Status() status.Network {
	state := m.state.Load()
	if state == nil {
		return status.Network{}
	}
	network := status.Network{
		Hostname: state.Hostname, Iface: state.Iface, DHCP: state.DHCP, NoCarrier: state.NoCarrier,
		IPv6Address: m.Host.Spec().Network.ManagementIPv6CIDR, TimeServers: m.TimeServers(),
	}
	if state.Address.IsValid() {
		network.Address = state.Address.String()
	}
	if state.Gateway.IsValid() {
		network.Gateway = state.Gateway.String()
	}
	for _, server := range state.Nameservers {
		network.Nameservers = append(network.Nameservers, server.String())
	}
	return network
}

// Problems says what is wrong with a link that has been up.
func (m *Management) Problems() []string {
	switch state := m.state.Load(); {
	case state == nil:
	case state.NoCarrier:
		return []string{state.Iface + " has no carrier; check its cable"}
	case !state.Address.IsValid():
		return []string{state.Iface + " has lost its DHCP lease"}
	case state.Problem != "":
		return []string{state.Problem}
	}
	return nil
}
