package boot

import (
	"fmt"
	"os"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/status"
)

// Report returns the status of a node whose agent doesn't answer. cause is why it doesn't.
func (r Record) Report(cause error) status.Report {
	report := status.Report{
		Version:  r.Manifest.Version.String(),
		Board:    r.Manifest.Board,
		Slot:     string(r.Slot),
		SlotA:    r.VersionIn(bootenv.A),
		SlotB:    r.VersionIn(bootenv.B),
		Trial:    r.Trial,
		Phase:    status.Degraded,
		Problems: []string{fmt.Sprintf("%v; see `ctl logs init` and `ctl logs agent`", cause)},
	}
	// Until an agent has set it, the kernel's name for the host is "(none)".
	if name, err := os.Hostname(); err == nil && name != "(none)" {
		report.Network.Hostname = name
	}
	if r.Manifest.Kubernetes != nil {
		report.Kubernetes = r.Manifest.Kubernetes.Version.String()
	}
	if state, err := r.Disk.State().Read(); err == nil && state.Committed == r.Slot {
		report.Trial = false
	}
	if r.DataError != "" {
		report.Problems = append(report.Problems, "the data partition is not in use: "+r.DataError)
	}
	report.Watchdog, report.Problems = r.WatchdogState(), append(report.Problems, r.Problems()...)
	return report
}

// Problems returns what is wrong with the running slot, and with how it was booted.
func (r Record) Problems() (problems []string) {
	switch {
	case r.Slot == bootenv.NoSlot:
	case !r.Verity:
		problems = append(problems, "the kernel has no dm-verity, so the slot was checked only at boot")
	case disk.Damaged(r.Slot):
		problems = append(problems, fmt.Sprintf("slot %s is damaged: dm-verity has refused to read a block; "+
			"upgrade the node, to the same release if you like", r.Slot))
	}
	for _, note := range r.Notes {
		problems = append(problems, note.Explain())
	}
	return problems
}

// WatchdogState describes the watchdog. It is empty under another init.
func (r Record) WatchdogState() string {
	switch {
	case r.Slot == bootenv.NoSlot:
		return ""
	case r.WatchdogReset:
		return "armed; it ended the last boot"
	case r.WatchdogInSoftware:
		return status.SoftwareWatchdog
	case r.Watchdog:
		return "armed"
	}
	return status.NoWatchdog
}

// VersionIn returns the version in a slot, or "" if the slot has no release.
func (r Record) VersionIn(slot bootenv.Slot) string {
	if slot == r.Slot {
		return r.Manifest.Version.String()
	}
	if manifest, err := r.Disk.Manifest(slot); err == nil {
		return manifest.Version.String()
	}
	return ""
}
