//go:build linux

package netcfg

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

var static = Settings{Address: prefix("192.0.2.10/24"), Gateway: addr("192.0.2.1")}

// node is the isolated process, seen as a machine.
type node struct {
	t          *testing.T
	etc, state string
}

func newNode(t *testing.T) node {
	return node{t: t, etc: t.TempDir(), state: t.TempDir()}
}

// port adds the physical link ethN, cabled to a peer at 192.0.2.1.
func (n node) port(number int) peer {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr = fmt.Sprint("eth", number), net.HardwareAddr{2, 0, 0, 0xab, 0xcd, byte(number)}
	n.sysfs(attrs.Name, "device")
	return newPeer(n.t, attrs, "192.0.2.1/24")
}

func (n node) sysfs(link, entry string) {
	require.NoError(n.t, os.MkdirAll(filepath.Join("/sys/class/net", link, entry), 0o755))
}

// agent returns what a newly started agent has.
func (n node) agent(s Settings) *Manager {
	return &Manager{Settings: s, Etc: n.etc, StateDir: n.state}
}

func (n node) up(s Settings) State {
	n.t.Helper()
	return must(n.agent(s).Up(n.t.Context()))(n.t)
}

// keep brings the network up and keeps it until stop, or the test's end.
func (n node) keep(s Settings) (changes <-chan State, stop func()) {
	n.t.Helper()
	states := make(chan State, 1000)
	m := n.agent(s)
	m.OnChange = func(s State) { states <- s }
	must(m.Up(n.t.Context()))(n.t)
	ctx, cancel := context.WithCancel(n.t.Context())
	var keeping sync.WaitGroup
	keeping.Go(func() { m.Keep(ctx) })
	stop = func() { cancel(); keeping.Wait() }
	n.t.Cleanup(stop)
	return states, stop
}

// await returns the next change that is wanted.
func (n node) await(changes <-chan State, wanted func(State) bool) State {
	n.t.Helper()
	for timeout := time.After(waitLimit); ; {
		select {
		case s := <-changes:
			if wanted(s) {
				return s
			}
		case <-timeout:
			require.FailNow(n.t, "the change was never reported")
		}
	}
}

func hasAddress(address string) func(State) bool {
	return func(s State) bool { return s.Address == prefix(address) }
}

func noAddress(s State) bool { return !s.Address.IsValid() }

// reboot loses all but the state folder.
func (n node) reboot() {
	require.NoError(n.t, os.Remove(bootFile))
	require.NoError(n.t, unix.Sethostname([]byte("(none)")))
	for _, a := range must(netlink.AddrList(nil, netlink.FAMILY_V4))(n.t) {
		require.NoError(n.t, netlink.AddrDel(nil, &a))
	}
	for _, l := range must(netlink.LinkList())(n.t) {
		require.NoError(n.t, netlink.LinkSetDown(l))
	}
}

func (n node) link(name string) netlink.Link { return must(netlink.LinkByName(name))(n.t) }

func (n node) isUp(name string) bool { return linkOf(n.link(name)).up }

func (n node) file(name string) string {
	return string(must(os.ReadFile(filepath.Join(n.etc, name)))(n.t))
}

func (n node) addrs(link string) []netlink.Addr {
	return must(dump(func() ([]netlink.Addr, error) { return netlink.AddrList(n.link(link), netlink.FAMILY_V4) }))(n.t)
}

func (n node) addresses(link string) (all []string) {
	for _, a := range n.addrs(link) {
		all = append(all, a.IPNet.String())
	}
	return all
}

// routes lists all but those that the kernel derives from addresses.
func (n node) routes() (all []string) {
	for _, r := range must(dump(func() ([]netlink.Route, error) {
		return netlink.RouteList(nil, netlink.FAMILY_V4)
	}))(n.t) {
		if r.Protocol == unix.RTPROT_KERNEL {
			continue
		}
		text := r.Dst.String()
		if r.Gw != nil {
			text += " via " + r.Gw.String()
		}
		all = append(all, text+" dev "+must(netlink.LinkByIndex(r.LinkIndex))(n.t).Attrs().Name)
	}
	return all
}

// removals returns a function that counts the IPv4 addresses and routes removed
// since, even if they came back at once.
func (n node) removals() func() int {
	fd := must(unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE))(n.t)
	n.t.Cleanup(func() { _ = unix.Close(fd) })
	require.NoError(n.t, unix.Bind(fd, &unix.SockaddrNetlink{Groups: unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV4_ROUTE}))
	return func() (count int) {
		for buffer := make([]byte, 1<<16); ; {
			size, err := unix.Read(fd, buffer)
			if err != nil {
				require.ErrorIs(n.t, err, unix.EAGAIN)
				return count
			}
			for _, m := range must(syscall.ParseNetlinkMessage(buffer[:size]))(n.t) {
				if m.Header.Type == unix.RTM_DELADDR || m.Header.Type == unix.RTM_DELROUTE {
					count++
				}
			}
		}
	}
}

// inodes changes if a file is written, because a write replaces the file.
func inodes(t *testing.T, dirs ...string) map[string]uint64 {
	all := map[string]uint64{}
	for _, dir := range dirs {
		for _, entry := range must(os.ReadDir(dir))(t) {
			all[filepath.Join(dir, entry.Name())] = must(entry.Info())(t).Sys().(*syscall.Stat_t).Ino
		}
	}
	return all
}
