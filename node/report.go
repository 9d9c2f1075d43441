//go:build linux

package node

import (
	"context"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/node/controlplane"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/status/health"
	"monok8s.io/monok8s/upgrade"
)

// wireHealth tells the registry whom to ask. Tasks, and the config loader, report to it themselves.
func (a *agent) wireHealth() {
	registry := a.host.Health
	registry.AddSource(health.Machine, a.management.Problems)
	registry.AddSource(health.Service, a.services.Problems)
	registry.AddSource(health.Step, a.steps.Problems)
	registry.AddSource(health.Notice, a.bootState.Problems)
	if a.host.Release.Kubernetes != nil {
		kubernetes := &controlplane.Health{Host: a.host, API: &a.api, Runtime: &a.runtime}
		registry.AddProbe(func(ctx context.Context) error {
			if a.host.Waits() {
				return nil // It runs no Kubernetes.
			}
			if err := a.kubelet.Probe(ctx); err != nil {
				return err
			}
			return kubernetes.Probe(ctx)
		})
	}
}

// report returns the node's status. It asks nothing of the API server or the runtime, so that it works without them.
func (a *agent) report() status.Report {
	h, updater := a.host, a.host.Updater()
	r := status.Report{
		Node: a.identity.Name(), Version: h.Release.Version.String(), Board: h.Release.Board,
		Slot: string(h.Boot.Slot), SlotA: updater.Boot.VersionIn(bootenv.A), SlotB: updater.Boot.VersionIn(bootenv.B),
		Trial: updater.Trial(), Watchdog: h.Boot.WatchdogState(),
		Network: a.management.Status(), Steps: a.steps.States(), Services: a.system.supervisor.States(),
		ConfigError: a.config.FilesProblem(), Problems: h.Health.Problems(), Faults: h.Health.Faults(),
		Actions: h.Actions.All(), Etcd: a.etcdSpace.Status(), Adoption: a.adoption.Status(), Stick: a.sticks.Status(),
		Backup: a.sender.Status(),
	}
	if h.Release.Kubernetes != nil {
		r.Kubernetes = h.Release.Kubernetes.Version.String()
	}
	if a.agreement.IsKnown() {
		r.Addons = []status.Addon{a.volumes.Status(), a.balancer.Status(), a.policy.Status(), a.metrics.Status()}
	}
	_, r.TryLeft = h.ConfigStore().Tried(h.Uptime())
	if attempt, err := updater.Attempt(); err == nil { // The error is among the problems.
		r.Upgrade, r.UpgradePhase = attempt.String(), string(attempt.Phase)
		r.Steps = append(r.Steps, controlplane.HandOverSteps(attempt)...)
		if !attempt.Version.IsZero() {
			r.UpgradeTo = attempt.Version.String()
		}
	}
	if h.Hosted() {
		r.Upgrade = upgrade.Off(h.Boot).Error() // This is no problem: the user chose it.
	}
	r.Phase = status.PhaseOf(r)
	return r
}
