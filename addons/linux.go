//go:build linux

package addons

import (
	"context"
	"net"
	"net/netip"
	"time"

	"monok8s.io/monok8s/addons/balancer"
	"monok8s.io/monok8s/addons/storage"
	"monok8s.io/monok8s/internal/nft"
	"monok8s.io/monok8s/netcfg"
)

// Kernel is what the services need of Linux.
type Kernel interface {
	ReplaceTable(ctx context.Context, table, body string) error
	ListeningPorts() ([]balancer.Port, error)
	ListenForHeartbeats() (balancer.Socket, error)
	ManagementLink(state func() netcfg.State) balancer.Link
	LimitFolder(dir string, size int64) error
	CanLimitFolders(dir string) bool
}

// Linux is the machine's own kernel.
type Linux struct{}

// ReplaceTable loads nftables rules.
func (Linux) ReplaceTable(ctx context.Context, table, body string) error {
	return nft.Replace(ctx, table, body)
}

// ListeningPorts lists the ports that programs have open to other hosts.
func (Linux) ListeningPorts() ([]balancer.Port, error) { return balancer.ListeningPorts() }

// ListenForHeartbeats opens the UDP port of the load balancers.
func (Linux) ListenForHeartbeats() (balancer.Socket, error) {
	return net.ListenUDP("udp4", &net.UDPAddr{Port: balancer.HeartbeatPort})
}

// ManagementLink returns the link that state names at the time of each call.
func (Linux) ManagementLink(state func() netcfg.State) balancer.Link { return link(state) }

// LimitFolder sets a folder's quota.
func (Linux) LimitFolder(dir string, size int64) error { return storage.Limit(dir, size) }

// CanLimitFolders reports whether a folder's file system has quotas.
func (Linux) CanLimitFolders(dir string) bool { return storage.CanLimit(dir) }

type link func() netcfg.State

func (l link) Hold(address netip.Addr, life time.Duration) error {
	return netcfg.HoldShared(l(), address, life)
}

func (l link) Announce(address netip.Addr) error { return netcfg.Announce(l(), address) }

func (l link) Release(address netip.Addr) error { return netcfg.ReleaseShared(l(), address) }
