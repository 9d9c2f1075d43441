//go:build linux

package machine

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/netcfg/clock"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
)

const (
	syncEvery = 15 * time.Minute
	saveEvery = time.Hour

	taskSync, taskSave = "correcting the clock", "saving the time"
)

// syncBackoff is for servers that don't answer, and for a node whose next DHCP lease may name some.
var syncBackoff = retry.Backoff{First: 2 * time.Second, Max: 2 * time.Minute}

// ClockCalls is what Clock needs of Linux.
type ClockCalls interface {
	AskTime(ctx context.Context, servers []string, notBefore time.Time) (clock.Reading, error)
	CorrectClock(offset time.Duration) (jumped bool, err error)
	WriteRTC() error
}

// Clock keeps the time right by NTP, and saves it for a boot that has neither NTP nor a hardware clock.
type Clock struct {
	Host    *host.Host
	Linux   ClockCalls
	Servers func() []string

	started   atomic.Bool
	confirmed atomic.Bool // by a server, at the last sync
}

// Set is the step that asks for the time once before any certificate is made, and then keeps asking.
// It never fails, since a node must work without a network.
func (c *Clock) Set(ctx context.Context) error {
	if c.Host.Hosted() || c.Host.Spec().SharedKernel {
		return nil // The clock belongs to the system.
	}
	c.Host.Tasks.Stop(taskSync)
	jumped := make(chan struct{}, 1)
	first := c.sync(ctx, jumped)
	c.started.Store(true)
	c.Host.Tasks.Start(taskSync, func(ctx context.Context) error {
		for failures, err := 0, first; ctx.Err() == nil; err = c.sync(ctx, jumped) {
			c.Host.Tasks.Report(taskSync, err)
			pause := syncEvery
			if c.confirmed.Load() {
				failures = 0
			} else {
				failures++
				pause = syncBackoff.Delay(failures)
			}
			if retry.Sleep(ctx, pause) != nil {
				break
			}
		}
		return nil
	})
	c.Host.Tasks.StartLoop(tasks.Loop{
		Name: taskSave, Run: c.save, StartNow: true, Every: saveEvery, Wake: jumped,
		Retry: retry.Backoff{First: time.Minute, Max: saveEvery}, // Each try writes to flash.
	})
	return nil
}

// sync fails only if the clock can't be set. A server that doesn't answer is common, and `ctl doctor` says so.
func (c *Clock) sync(ctx context.Context, jumped chan<- struct{}) error {
	confirmed := false
	defer func() { c.confirmed.Store(confirmed) }()
	servers := c.Servers()
	if len(servers) == 0 {
		return nil
	}
	reading, err := c.Linux.AskTime(ctx, servers, clock.Floor("", c.Host.Release.BuildTime))
	if err != nil {
		slog.Debug("asking for the time", "cause", err)
		return nil
	}
	stepped, err := c.Linux.CorrectClock(reading.Offset)
	confirmed = err == nil
	if stepped {
		c.confirmed.Store(confirmed)
		c.Host.Detail("The clock is now %s, by %s", time.Now().UTC().Format(time.RFC3339), reading.Server)
		select {
		case jumped <- struct{}{}:
		default:
		}
	}
	return err
}

// save writes the hardware clock only with a time that a server has confirmed.
func (c *Clock) save(context.Context) error {
	err := clock.Save(c.Host.Path(paths.Clock), time.Now().Round(0))
	if c.confirmed.Load() {
		err = errors.Join(err, c.Linux.WriteRTC())
	}
	return err
}

// Stop saves the time once more, as the agent ends.
func (c *Clock) Stop() error {
	if !c.started.Load() {
		return nil
	}
	return clock.Save(c.Host.Path(paths.Clock), time.Now().Round(0))
}
