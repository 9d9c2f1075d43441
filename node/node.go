//go:build linux

// Package node is the agent. It wires the components in its subfolders together, and holds no logic of its own.
// Start with plan.go, which lists the steps from power-on to Ready.
package node

import (
	"context"
	"io"
	"log/slog"
	"time"

	"k8s.io/klog/v2"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/remote"
	"monok8s.io/monok8s/node/backups"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/supervise"
)

const tasksStopTime = 10 * time.Second

// Options configure the agent.
type Options struct {
	// Console is told of each step.
	Console io.Writer
	// ConfigPaths, if any, are read in place of the machine's usual files.
	ConfigPaths []string
	// Plan says what a command from a workstation needs, or why it may not run.
	Plan func(args []string) (remote.Plan, error)
}

// Run brings the node up and keeps it so, until ctx ends or the agent must be started again.
func Run(ctx context.Context, options Options) error {
	info, err := host.Read("/")
	if err != nil {
		return err
	}
	if info, err = info.Describe(ctx); err != nil {
		return err
	}
	log, err := supervise.OpenLog(paths.Logs, "agent")
	if err != nil {
		return err
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	klog.SetSlogLogger(slog.Default())
	sys, err := linuxSystem(info)
	if err != nil {
		return err
	}
	slog.Info("agent started", "version", info.Release.Version, "slot", info.Boot.Slot, "boot", info.BootID)
	run(ctx, info, sys, options)
	return nil
}

func run(ctx context.Context, info host.Info, sys system, options Options) {
	h, ctx := host.New(ctx, info, options.Console)
	a := newAgent(h, sys, options)
	h.Tasks.Start("the status socket", func(ctx context.Context) error { return sys.serveStatus(ctx, a.report) })
	h.Tasks.Start("the boot steps", a.steps.Run)
	h.Tasks.Start("cleaning up after backups", func(ctx context.Context) error { return backups.CleanUp(ctx, h.Info) })
	a.config.Follow()
	a.usage.Watch()
	a.spareRoom.Watch()
	a.memory.Watch()
	a.storage.Watch()
	a.path.Watch()
	a.recovery.Start()
	a.bootState.WatchDamage()
	a.sticks.Watch()
	if a.steps.AwaitDone(ctx) {
		if !h.Waits() {
			h.Say("%s is Ready after %.1fs", a.identity.Name(), h.Uptime().Seconds())
		}
		a.bootState.Booted()
		a.recovery.Turn.Booted()
	}
	<-ctx.Done()
	a.stop()
}

// stop leaves the pods running unless the machine is going down, so that they don't notice a new agent.
func (a *agent) stop() {
	for _, name := range a.host.Tasks.Wait(tasksStopTime) {
		a.host.Say("The agent stops without waiting longer for %s", name)
	}
	if err := a.clock.Stop(); err != nil {
		a.host.Say("The time could not be saved: %s", err)
	}
	if a.runtime.Client() != nil && a.host.Exists(paths.ShuttingDown) {
		if err := a.addonObjects.PrepareShutdown(); err != nil {
			a.host.Say("The metrics API could not be withdrawn: %s", err)
		}
		if err := a.elections.PrepareShutdown(); err != nil {
			a.host.Say("Leader election could not be turned on for the next release: %s", err)
		}
		a.host.Say("Stopping pods")
		a.kubelet.Stop()
		if err := a.shutdown.StopPods(); err != nil {
			a.host.Say("Not every pod stopped well: %s", err)
		}
	}
	a.system.supervisor.StopAll()
	if err := a.system.engine.Flush(); err != nil {
		a.host.Say("The container images could not be synced, and may be pulled again: %s", err)
	}
}
