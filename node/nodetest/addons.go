//go:build linux

package nodetest

import (
	"context"
	"net"
	"net/netip"
	"path/filepath"
	"sync"
	"time"

	"monok8s.io/monok8s/addons/balancer"
	"monok8s.io/monok8s/netcfg"
)

// AddonKernel stands in for addons.Linux. No other node's heartbeats reach it.
type AddonKernel struct {
	calls  *Calls
	tables sync.Map
}

// Table returns the rules that are loaded.
func (k *AddonKernel) Table(name string) string {
	body, _ := k.tables.Load(name)
	text, _ := body.(string)
	return text
}

func (k *AddonKernel) ReplaceTable(_ context.Context, table, body string) error {
	if k.Table(table) == body {
		return nil
	}
	err := k.calls.record("load table %s", table)
	if err == nil {
		k.tables.Store(table, body)
	}
	return err
}

func (k *AddonKernel) ListeningPorts() ([]balancer.Port, error) { return nil, nil }

func (k *AddonKernel) ListenForHeartbeats() (balancer.Socket, error) { return make(deafSocket), nil }

func (k *AddonKernel) ManagementLink(func() netcfg.State) balancer.Link { return sharedLink{k.calls} }

func (k *AddonKernel) LimitFolder(dir string, size int64) error {
	return k.calls.record("limit %s to %d", filepath.Base(dir), size)
}

func (k *AddonKernel) CanLimitFolders(string) bool { return k.calls.record("limit") == nil }

type deafSocket chan struct{}

func (s deafSocket) ReadFromUDPAddrPort([]byte) (int, netip.AddrPort, error) {
	<-s
	return 0, netip.AddrPort{}, net.ErrClosed
}

func (deafSocket) WriteToUDPAddrPort(data []byte, _ netip.AddrPort) (int, error) {
	return len(data), nil
}

func (s deafSocket) Close() error {
	close(s)
	return nil
}

type sharedLink struct{ calls *Calls }

func (l sharedLink) Hold(address netip.Addr, _ time.Duration) error {
	return l.calls.record("share %s", address)
}

func (l sharedLink) Announce(address netip.Addr) error { return l.calls.record("announce %s", address) }

func (l sharedLink) Release(address netip.Addr) error { return l.calls.record("unshare %s", address) }
