//go:build linux

package netcfg

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/uptime"
)

var errorBackoff = retry.Backoff{First: time.Second, Max: 30 * time.Second}

// monitor is the state of Keep between two calls of reconcile. Its times are uptimes.
type monitor struct {
	*Manager
	want         linkSelector
	reported     State
	nextAsk      time.Duration
	refusals     int  // failures in a row to get a new lease
	wasDown      bool // the link has been down since the last call of OnChange
	mayHaveMoved bool // the cable may be in another network now
}

// Keep must follow a successful Up. Until ctx ends it renews the lease, gets a new one when that is refused or
// expires, and restores the link after an outage. When it returns the address stays, for running pods and for the next
// agent.
func (m *Manager) Keep(ctx context.Context) {
	if m.link.index == 0 {
		slog.Error("the network can't be monitored before it is up")
		return
	}
	k := monitor{Manager: m, want: m.linkSelector(), reported: m.state}
	if m.boot.Lease != nil {
		k.nextAsk = m.boot.Lease.Renews
	}

	var flapped atomic.Bool
	index, want := m.link.index, k.want
	changed := watchLinks(ctx, func(l link) bool {
		ours := l.index == index || want.matches(l)
		if ours && !l.carrier {
			flapped.Store(true)
		}
		return ours
	})
	var alarm <-chan time.Time
	for failures := 0; ; {
		select {
		case <-ctx.Done():
		case <-changed:
		case <-alarm:
		}
		if ctx.Err() != nil {
			return
		}
		if flapped.Swap(false) {
			k.wasDown, k.mayHaveMoved = true, true
		}
		pause, err := k.reconcile(ctx)
		if err == nil {
			failures = 0
		} else {
			failures++
			pause = errorBackoff.Delay(failures)
			slog.Warn("keeping the network up", "cause", err)
		}
		alarm = time.After(pause)
	}
}

// reconcile does the work that is due, and returns the time until more is due.
func (k *monitor) reconcile(ctx context.Context) (time.Duration, error) {
	const idle = time.Hour
	if k.boot.Lease != nil && uptime.Now() >= k.boot.Lease.Expires {
		slog.Warn("the DHCP lease ran out", "link", k.link.name, "address", k.boot.Lease.Address)
		k.boot.Lease, k.nextAsk = nil, 0
	}
	l, err := k.currentLink()
	if err == nil && k.searching() {
		l, err = k.searchFrom(ctx, l)
	}
	if err != nil {
		k.state.NoCarrier = true
		if k.state.DHCP && k.boot.Lease == nil {
			k.state.Address, k.state.Gateway = netip.Prefix{}, netip.Addr{}
		}
		k.report()
		return 0, err
	}
	if err := k.apply(l); err != nil {
		return 0, err
	}
	k.report()

	switch {
	case k.searching():
		return searchEvery, nil
	case !k.Settings.dhcp(), !l.carrier && k.boot.Lease == nil:
		return idle, nil
	case !l.carrier:
		k.mayHaveMoved = true
		return k.boot.Lease.Expires - uptime.Now(), nil
	case !k.mayHaveMoved && uptime.Now() < k.nextAsk:
		return k.nextAsk - uptime.Now(), nil
	case k.boot.Lease == nil:
		k.acquire(ctx, l)
	default:
		k.extend(ctx, l)
	}
	k.mayHaveMoved = false
	k.saveBoot()
	// The next call applies the answer, to the link as it is by then.
	return 0, nil
}

func (k *monitor) currentLink() (link, error) {
	links, err := k.raiseLinks(k.want)
	k.raised = nil
	if i := slices.IndexFunc(links, func(l link) bool { return l.index == k.link.index && l.up }); i >= 0 {
		return links[i], nil // Another port that won't come up is no reason to fail.
	} else if err != nil {
		return link{}, err
	}
	port, err := k.want.choose(links, func(link) bool { return true })
	if err != nil {
		return link{}, err
	}
	return k.onVLAN(port)
}

// searchFrom returns the link for a static address, which may be on another port than current.
func (k *monitor) searchFrom(ctx context.Context, current link) (link, error) {
	port, err := portOf(current)
	if err != nil {
		return link{}, err
	}
	port = k.search(ctx, port)
	k.want = k.linkSelector()
	return k.onVLAN(port)
}

func (k *monitor) report() {
	if k.state.equal(k.reported) && !k.wasDown {
		return
	}
	k.reported, k.wasDown = k.state, false
	if k.OnChange != nil {
		k.OnChange(k.state)
	}
}

func (k *monitor) acquire(ctx context.Context, l link) {
	granted, err := k.dhcpClient(l).acquire(ctx, k.boot.Memory.Address)
	if err != nil {
		k.refusals++
		k.nextAsk = uptime.Now() + errorBackoff.Delay(k.refusals)
		slog.Warn("the node has no address", "cause", err)
		return
	}
	k.boot.Lease, k.nextAsk, k.refusals = granted, granted.Renews, 0
}

func (k *monitor) extend(ctx context.Context, l link) {
	old, now := k.boot.Lease, uptime.Now()
	ctx, cancel := context.WithTimeout(ctx, old.phaseEnd(now)-now)
	defer cancel()
	granted, err := k.dhcpClient(l).extend(ctx, old, k.mayHaveMoved || now >= old.Rebinds)
	switch {
	case err == nil:
		k.boot.Lease, k.nextAsk = granted, granted.Renews
	case errors.Is(err, errRefused):
		slog.Warn("the DHCP server refused to renew the lease", "address", old.Address, "cause", err)
		k.boot.Lease, k.nextAsk = nil, 0
	default:
		k.nextAsk = old.nextAttempt(now)
		slog.Warn("the DHCP lease isn't renewed yet", "left", max(0, old.Expires-uptime.Now()).Round(time.Second),
			"cause", err)
	}
}
