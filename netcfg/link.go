//go:build linux

package netcfg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/retry"
)

// link is a snapshot of what the kernel reports about a link.
type link struct {
	index       int
	name, mac   string
	up, carrier bool
	physical    bool
	received    bool // any packet so far
	mtu         int
	// vlan is the link's VLAN ID, if it has one, and parent is then the index of its port.
	vlan, parent int
}

func linkOf(l netlink.Link) link {
	a := l.Attrs()
	id := 0
	if vlan, ok := l.(*netlink.Vlan); ok {
		id = vlan.VlanId
	}
	return link{
		vlan:     id,
		parent:   a.ParentIndex,
		mtu:      a.MTU,
		received: a.Statistics != nil && a.Statistics.RxPackets > 0,
		index:    a.Index,
		name:     a.Name,
		mac:      a.HardwareAddr.String(),
		up:       a.Flags&net.FlagUp != 0,
		carrier:  a.RawFlags&unix.IFF_LOWER_UP != 0,
		physical: a.EncapType == "ether" && a.MasterIndex == 0 && isPort(a.Name),
	}
}

// isPort reports whether a cable plugs into the link. Bridges, veths and tunnels have no device. A Wi-Fi link has one,
// and so has the CPU's side of a switch chip, whose carrier is always on.
func isPort(name string) bool {
	has := func(entry string) bool {
		_, err := os.Lstat(filepath.Join("/sys/class/net", name, entry))
		return err == nil
	}
	return has("device") && !has("phy80211") && !has("dsa")
}

func (l link) handle() netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: l.index, Name: l.name}}
}

func (l link) raise() error {
	if l.up {
		return nil
	}
	if err := netlink.LinkSetUp(l.handle()); err != nil {
		return fmt.Errorf("bringing up %s: %w", l.name, err)
	}
	return nil
}

// dump retries a netlink listing that a change has interrupted, as starting pods often do.
func dump[T any](list func() ([]T, error)) (items []T, err error) {
	for range 20 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

// listLinks returns the links in the order that the kernel found them.
func listLinks() ([]link, error) {
	all, err := dump(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("listing the network links: %w", err)
	}
	links := make([]link, len(all))
	for i, l := range all {
		links[i] = linkOf(l)
	}
	slices.SortFunc(links, func(a, b link) int { return cmp.Compare(a.index, b.index) })
	return links, nil
}

func raiseLoopback() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return fmt.Errorf("finding the loopback link: %w", err)
	}
	return linkOf(lo).raise()
}

// watchLinks signals each change of a link for which matters returns true, until ctx ends. It also signals whenever it
// starts to listen, because it may have missed changes. So a caller that lists the links after each signal misses
// nothing.
func watchLinks(ctx context.Context, matters func(link) bool) <-chan struct{} {
	changed := make(chan struct{}, 1)
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	listen := func() error {
		listening, stop := context.WithCancel(ctx)
		defer stop()
		updates := make(chan netlink.LinkUpdate)
		err := netlink.LinkSubscribe(updates, listening.Done())
		signal()
		if err != nil {
			return err
		}
		for update := range updates {
			if matters(linkOf(update.Link)) {
				signal()
			}
		}
		return errors.New("the kernel dropped some events")
	}
	go func() {
		for {
			err := listen()
			if retry.Sleep(ctx, time.Second) != nil {
				return
			}
			slog.Warn("watching the network links again", "cause", err)
		}
	}()
	return changed
}

// describe lists links for an error, and stays short on a node with many pods.
func describe(links []link) string {
	const most = 8
	var physical, others []string
	for _, l := range links {
		if l.physical {
			physical = append(physical, fmt.Sprintf("%s (%s)", l.name, l.mac))
		} else if l.name != "lo" {
			others = append(others, l.name)
		}
	}
	if len(others) > most {
		others = append(others[:most], fmt.Sprintf("and %d more", len(others)-most))
	}
	return cmp.Or(strings.Join(append(physical, others...), ", "), "none but lo")
}
