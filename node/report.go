//go:build linux

package node

import (
	"fmt"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
)

// report asks nothing of the API server or the runtime, so that it works without them.
func (n *node) report() status.Report {
	r := status.Report{
		Node: n.name(), Version: n.release.Version.String(), Board: n.release.Board,
		Slot: string(n.boot.Slot), SlotA: n.slotVersion(bootenv.A), SlotB: n.slotVersion(bootenv.B), Trial: n.updater.Trial(),
		Steps: n.sequence.snapshot(n.sequence.steps), Services: n.supervisor.States(),
	}
	if n.release.Kubernetes != nil {
		r.Kubernetes = n.release.Kubernetes.Version.String()
	}
	if attempt, err := n.updater.Attempt(); err != nil {
		r.Problems = append(r.Problems, err.Error())
	} else {
		r.Upgrade, r.Steps = attempt.String(), append(r.Steps, upgradeSteps(attempt)...)
	}
	if choice := n.config.Load(); choice != nil && choice.Refused != nil {
		r.Problems = append(r.Problems, "the last good config is in force: "+choice.Refused.Error())
	}
	if state := n.network.Load(); state != nil {
		r.Network = networkReport(*state)
		r.Problems = append(r.Problems, networkProblems(*state)...)
	}
	r.Problems = append(r.Problems, n.troubles.list()...)
	r.Watchdog, r.Problems = n.boot.WatchdogState(), append(r.Problems, n.boot.Problems()...)
	if n.hosted() {
		r.Upgrade = upgrade.Off(n.boot).Error() // No fault: the user chose it.
	}
	return sumUp(r)
}

func upgradeStep(a upgrade.Attempt) string {
	if a.Follows {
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

func (n *node) slotVersion(slot bootenv.Slot) string {
	if slot == n.boot.Slot {
		return n.release.Version.String()
	}
	manifest, err := n.boot.Disk.Manifest(slot)
	if err != nil {
		return ""
	}
	return manifest.Version.String()
}

func networkReport(state netcfg.State) status.Network {
	network := status.Network{Hostname: state.Hostname, Iface: state.Iface, DHCP: state.DHCP}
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

// sumUp adds what is wrong with steps and services to the problems, and sets the phase.
func sumUp(r status.Report) status.Report {
	r.Phase = status.Ready
	for _, step := range r.Steps {
		if step.State != status.Done {
			r.Phase = status.Booting
		}
		if step.State == status.Retrying {
			r.Problems = append(r.Problems, fmt.Sprintf("%s: %s", step.Name, step.Error))
		}
	}
	for _, service := range r.Services {
		if !service.Running && service.LastExit != "" {
			r.Problems = append(r.Problems, fmt.Sprintf("%s is not running: %s; see `ctl logs %[1]s`", service.Name, service.LastExit))
		}
	}
	if len(r.Problems) > 0 {
		r.Phase = status.Degraded
	}
	return r
}
