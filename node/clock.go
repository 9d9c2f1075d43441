//go:build linux

package node

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/netcfg/clock"
)

const (
	syncEvery = 15 * time.Minute
	saveEvery = time.Hour
)

// syncBackoff is for servers that don't answer, or that a later lease may name.
var syncBackoff = retry.Backoff{First: 2 * time.Second, Max: 2 * time.Minute}

func (n *node) timeServers() []string {
	servers := n.spec().Network.NTPServers
	if state := n.network.Load(); len(servers) == 0 && state != nil {
		for _, server := range state.TimeServers {
			servers = append(servers, server.String())
		}
	}
	return servers
}

// setClock asks once before any certificate is made, and never fails: a node needs no network.
func (n *node) setClock(ctx context.Context) error {
	if n.hosted() || n.spec().SharedKernel {
		return nil // The clock is the system's.
	}
	synced := n.syncClock(ctx)
	n.tasks.start(ctx, "clock", func(ctx context.Context) {
		var saved time.Time
		for failures := 0; ctx.Err() == nil; synced = n.syncClock(ctx) {
			// By the wall clock, so that a jump is saved at once.
			if time.Now().Round(0).Sub(saved).Abs() > saveEvery {
				saved = saveClock(synced)
			}
			pause := syncEvery
			if failures++; synced {
				failures = 0
			} else {
				pause = syncBackoff.Delay(failures)
			}
			if retry.Sleep(ctx, pause) != nil {
				break
			}
		}
		saveClock(false)
	})
	return nil
}

func (n *node) syncClock(ctx context.Context) (synced bool) {
	servers := n.timeServers()
	if len(servers) == 0 {
		return false
	}
	reading, err := clock.Ask(ctx, servers, clock.Floor("", n.release.BuildTime))
	if err != nil {
		slog.Debug("asking for the time", "cause", err) // ctl doctor says so.
		return false
	}
	stepped, err := clock.Correct(reading.Offset)
	if err != nil {
		slog.Error("correcting the clock", "cause", err)
	} else if stepped {
		n.say("      The clock is now %s, by %s", time.Now().UTC().Format(time.RFC3339), reading.Server)
	}
	return err == nil
}

// saveClock writes the RTC only with a time that a server has confirmed.
func saveClock(confirmed bool) time.Time {
	now := time.Now().Round(0)
	err := clock.Save(paths.Clock, now)
	if confirmed {
		err = errors.Join(err, clock.WriteRTC())
	}
	if err != nil {
		slog.Warn("saving the time", "cause", err)
	}
	return now
}
