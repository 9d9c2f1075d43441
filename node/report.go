//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
)

// fullAt is the room at which the data partition counts as full.
const fullAt = 16 << 20

// report asks nothing of the API server or the runtime, so that it works without them.
func (n *node) report() status.Report {
	r := status.Report{
		Node: n.name(), Version: n.release.Version.String(), Board: n.release.Board,
		Slot: string(n.boot.Slot), SlotA: n.updater.Boot.VersionIn(bootenv.A), SlotB: n.updater.Boot.VersionIn(bootenv.B), Trial: n.updater.Trial(),
		Steps: n.sequence.snapshot(n.sequence.steps), Services: n.supervisor.States(),
	}
	if n.release.Kubernetes != nil {
		r.Kubernetes = n.release.Kubernetes.Version.String()
	}
	lesser := n.troubles.list()
	if attempt, err := n.updater.Attempt(); err != nil {
		lesser = append(lesser, err.Error())
	} else {
		r.Upgrade, r.Steps = attempt.String(), append(r.Steps, upgradeSteps(attempt)...)
		if r.UpgradePhase = string(attempt.Phase); !attempt.Version.IsZero() {
			r.UpgradeTo = attempt.Version.String()
		}
	}
	if state := n.network.Load(); state != nil {
		r.Network, r.Problems = networkReport(*state), networkProblems(*state)
		r.Network.IPv6Address, r.Network.TimeServers = n.spec().Network.ManagementIPv6CIDR, n.timeServers()
	}
	if durable.Room(paths.State) < fullAt {
		r.Problems = append(r.Problems, "the data partition is full; `ctl doctor` says what takes the room")
	}
	if choice := n.config.Load(); choice != nil && errors.Is(choice.Refused, config.ErrDeferred) {
		lesser = append(lesser, choice.Refused.Error()) // The files are good.
	} else if choice != nil && choice.Refused != nil {
		r.ConfigError = "the last good config is in force: " + choice.Refused.Error()
		r.Problems = append(r.Problems, r.ConfigError)
	}
	_, r.TryLeft = configStore.Tried(uptime.Now())
	r.Watchdog = n.boot.WatchdogState()
	if n.hosted() {
		r.Upgrade = upgrade.Off(n.boot).Error() // No fault: the user chose it.
	}
	return sumUp(r, append(lesser, n.boot.Problems()...)...)
}

func upgradeStep(a upgrade.Attempt) string {
	if a.AfterOthers {
		return "RunKubeadmUpgradeNode"
	}
	return "RunKubeadmUpgradeApply"
}

// upgradeSteps shows a hand-over among the steps, until its trial is over.
func upgradeSteps(a upgrade.Attempt) []status.Step {
	switch {
	case a.Phase == upgrade.Upgrading:
		return []status.Step{{Name: upgradeStep(a), State: status.Running, Attempts: a.HandOvers}}
	case a.Phase == upgrade.OnTrial && a.HandedOver:
		return []status.Step{{Name: upgradeStep(a), State: status.Done, Attempts: a.HandOvers}}
	}
	return nil
}

func networkReport(state netcfg.State) status.Network {
	network := status.Network{Hostname: state.Hostname, Iface: state.Iface, DHCP: state.DHCP, NoCarrier: state.NoCarrier}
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

func networkProblems(state netcfg.State) []string {
	switch {
	case state.NoCarrier:
		return []string{state.Iface + " has no carrier; check its cable"}
	case !state.Address.IsValid():
		return []string{state.Iface + " has lost its DHCP lease"}
	}
	return nil
}

// sumUp adds what is wrong with services and steps to the problems, and then the
// lesser ones, so that a cause comes before its effects. It sets the phase.
func sumUp(r status.Report, lesser ...string) status.Report {
	r.Phase = status.Ready
	for _, service := range r.Services {
		if !service.Running && service.LastExit != "" {
			r.Problems = append(r.Problems, fmt.Sprintf("%s is not running: %s; see `ctl logs %[1]s`", service.Name, service.LastExit))
		} else if service.Crashing {
			r.Problems = append(r.Problems, fmt.Sprintf("%s keeps stopping: %s; see `ctl logs %[1]s`", service.Name, service.LastExit))
		}
	}
	for _, step := range r.Steps {
		if step.State != status.Done {
			r.Phase = status.Booting
		}
		if step.State == status.Retrying {
			r.Problems = append(r.Problems, fmt.Sprintf("%s: %s", step.Name, step.Error))
		}
	}
	if r.Problems = append(r.Problems, lesser...); len(r.Problems) > 0 {
		r.Phase = status.Degraded
	}
	return r
}

// Status returns the agent's report, or what can be said without one.
func Status(ctx context.Context) (status.Report, error) {
	report, err := status.Fetch(ctx, paths.StatusSocket)
	if err == nil {
		return report, nil
	}
	record, recordErr := boot.Read()
	if record == nil {
		return report, errors.Join(fmt.Errorf("%w; is this a monok8s node?", err), recordErr)
	}
	return record.Report(err), nil
}
